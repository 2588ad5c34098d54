"""Receivers that keep incidents: a job's bad news opens one, and its good news closes the same one."""

import hashlib
import re
from importlib import import_module
from typing import Any
from urllib.parse import quote

# By the scheme of its URL, the argument in which each of Apprise's plugins takes an incident's key.
_KEY_ARGUMENT = {
    "firehydrant": "dedup",
    "goalert": "dedup",
    "goalerts": "dedup",
    "ilert": "dedup",
    "incidentio": "dedup",
    "jira": "alias",
    "opsgenie": "alias",
    "opsimate": "dedup",
    "opsimates": "dedup",
    "pagerduty": "dedup",
    "pagertree": "thirdparty",
    "signl4": "external_id",
    "splunk": "entity_id",
    "squadcast": "dedup",
    "victorops": "entity_id",
}
_FOLLOW_UPS = {
    "close": ("POST", "/close"),
    "acknowledge": ("POST", "/acknowledge"),
    "note": ("POST", "/notes"),
    "delete": ("DELETE", ""),
}


def incident_key(cluster_id: str, job: str) -> str:
    """Changing this leaves every open incident open."""
    digest = hashlib.sha256(f"{cluster_id}/{job}".encode()).hexdigest()[:16]
    return "-".join(["cronce", *re.findall(r"[A-Za-z0-9]+", job[:40]), digest])


def with_key(arguments: dict[str, Any], key: str) -> dict[str, Any]:
    """A parsed URL, with the key and the closing of incidents wherever it does not say otherwise."""
    name = _KEY_ARGUMENT.get(arguments["schema"])
    if name is None:
        return arguments
    added: dict[str, Any] = {"action": arguments.get("action") or "map"}
    if not (arguments.get(name) or "").strip("/ "):
        added[name] = key
        if name == "alias":
            # Otherwise each responder gets a request, and all but the first count as duplicates.
            added["batch"] = True
    return arguments | added


def only_opens(scheme: str, plugin: Any) -> bool:
    """Whatever Apprise sends to these pages somebody, and closes nothing."""
    return scheme in ("lfg", "spike", "xmatters") or (scheme == "betterstack" and plugin.mode == "incident")


def follow_up(scheme: str, plugin: Any, kind: str, note: str) -> bool | None:
    """Close an alert of Opsgenie or Jira by its alias. None if that is not what is to be done.

    Apprise goes by what it remembers of opening the alert, which another node cannot know.
    """
    if _KEY_ARGUMENT.get(scheme) != "alias":
        return None
    action = plugin.mapping[kind] if plugin.action == "map" else plugin.action
    if action not in _FOLLOW_UPS:
        return None
    import requests

    method, path = _FOLLOW_UPS[action]
    by_region = getattr(import_module(type(plugin).__module__), f"{scheme.upper()}_API_LOOKUP")
    return requests.request(
        method,
        f"{by_region[plugin.region_name]}/{quote(plugin.alias, safe='')}{path}",
        params={"identifierType": "alias"},
        headers={"Authorization": f"GenieKey {plugin.apikey}"},
        json={"source": "Cronce", "note": note} | ({"user": plugin.user} if plugin.user else {}),
        verify=plugin.verify_certificate,
        timeout=plugin.request_timeout,
    ).ok
