"""Handing one alert to one receiver, through Apprise. It blocks."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from cronce.node.alerts import incidents
from cronce.runners import certificates

_ROOM_FOR_FRAMING = 20
_ALWAYS_MARKDOWN = ("Discord", "Mattermost")
# Mentions ping people even inside a code block, unless a zero-width space breaks them.
_INERT_IN_CHAT = str.maketrans({"`": "'", "@": "@\u200b", "<": "<\u200b"})


def send(url: str, event: str, title: str, body: str, incident_key: str) -> bool:
    """False if it is to be tried again."""
    import apprise
    from apprise.plugins import url_to_dict

    # Its warnings quote URLs and replies. Ours say enough.
    logging.getLogger("apprise").setLevel(logging.CRITICAL)
    arguments = url_to_dict(url)  # type: ignore[no-untyped-call]
    # In this thread. Apprise's own pool is small enough for one receiver to fill, and holds up the exit.
    here = apprise.AppriseAsset(async_mode=False, service_timeout=0)
    plugin: Any = arguments and apprise.Apprise.instantiate(incidents.with_key(arguments, incident_key), here)
    if plugin is None:
        return False
    if event == "recovery" and incidents.only_opens(arguments["schema"], plugin):
        return True
    markdown = plugin.resolve_format() == apprise.NotifyFormat.MARKDOWN
    written = apprise.NotifyFormat.MARKDOWN if markdown else apprise.NotifyFormat.TEXT
    # A receiver would refuse a longer one on every try.
    room = max(plugin.body_maxlen - len(title) - _ROOM_FOR_FRAMING, _ROOM_FOR_FRAMING)
    if markdown or str(plugin.service_name) in _ALWAYS_MARKDOWN:
        body = f"```\n{body.translate(_INERT_IN_CHAT)[:room]}\n```"
    else:
        body = body[:room]  # Apprise escapes it for a receiver of HTML.
    kinds = {"failure": apprise.NotifyType.FAILURE, "late": apprise.NotifyType.WARNING}
    kind = kinds.get(event, apprise.NotifyType.SUCCESS)
    with _trusted_bundle() as bundle:
        # Plugins hand this to requests, which takes a path as well as a boolean.
        plugin.verify_certificate = plugin.verify_certificate and bundle
        if (done := incidents.follow_up(arguments["schema"], plugin, kind, f"{title}\n{body}")) is not None:
            return done
        return bool(apprise.Apprise(plugin).notify(body, title, notify_type=kind, body_format=written))


@contextmanager
def _trusted_bundle() -> Iterator[str]:
    """requests reads one file only: this has its own authorities, and those that `http` jobs trust."""
    import certifi

    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or certifi.where()
    with ExitStack() as stack:
        if more := certificates.beyond(bundle, certificates.find_authorities(os.environ)):
            with suppress(OSError):  # A full disk must not stop the alert that tells of it.
                content = b"\n".join([Path(bundle).read_bytes(), *map(str.encode, more)])
                joined = stack.enter_context(NamedTemporaryFile(prefix="cronce-ca-", buffering=0))
                if joined.write(content) == len(content):
                    bundle = joined.name
        yield bundle
