"""Words for a job that fetches a URL.

Paths and subdomains often hold keys, so only parts that read as words are used, and never the query or login.
"""

import re
from itertools import takewhile
from urllib.parse import urlsplit

_SCHEME = re.compile(r"(?:https?|s?ftps?)://", re.IGNORECASE)
_WITHOUT_SCHEME = re.compile(r"(?:localhost|[\w-]+(?:\.[\w-]+)+)(?::[0-9]+)?(?:[/?]|$)|\$\{?\w+\}?(?:/|$)")
# Options of curl and wget whose value could pass for the URL.
_TAKES_VALUE = re.compile(
    r"-[a-zA-Z]*[AbDdEeFHKoPTUuwx]|--(?:data.*|json|form|header|referer|.*proxy.*|.*user.*|.*password"
    r"|output.*|.*file|config|cookie.*|.*cert.*|key|pass|.*bearer|.*-data|resolve|append-output)"
)
# Services whose paths are the credential, even where they read as words.
_SECRET_PATHS = re.compile(
    r"hc-ping|healthchecks|cronitor|nosnch|ntfy|hook|slack|discord|telegram|ifttt|uptime|heartbeat|pushmon"
)
_BEFORE_A_SECRET = re.compile(r"(?i).*(?:key|token|secret|hook|pass|password|auth)s?|ping|push|bot")
_EXTENSION = re.compile(r"\.(?:php|aspx?|ashx|jsp|cgi|pl|py|html?|json|xml|csv|txt|sh|zip|gz|tar\.gz)$")
_SAYS_LITTLE = re.compile(r"api|v[0-9]+|index|cron|run|start|jobs?|tasks?|ping|health|trigger|execute")


def url_subject(program: str, arguments: list[str]) -> str:
    """The end of the path, else the host; nothing if there is no URL."""
    url = _find_url(program, arguments)
    if variable := re.match(r"\$\{?(\w+)\}?", url):
        return _path_words(url[variable.end() :].partition("?")[0], variable[1])
    try:
        parts = urlsplit(url if _SCHEME.match(url) else f"//{url}")
        host, _ = parts.hostname or "", parts.port
    except ValueError:
        return ""
    if "@" in parts.path:  # A login with a slash in it, so the host is not the host.
        return ""
    return _path_words("" if _SECRET_PATHS.search(host) else parts.path, _host_words(host))


def _find_url(program: str, arguments: list[str]) -> str:
    words = [
        word.removeprefix("--url=")
        for before, word in zip(["", *arguments], arguments, strict=False)
        # To curl, -O takes no value.
        if not _TAKES_VALUE.fullmatch(before)
        and not (program == "wget" and re.fullmatch(r"-\w*[Oai]", before))
    ]
    return next(filter(_SCHEME.match, words), "") or next(filter(_WITHOUT_SCHEME.match, words), "")


def _path_words(path: str, host: str) -> str:
    segments = [_EXTENSION.sub("", segment) for segment in path.split("/") if segment]
    safe = list(takewhile(_reads_as_words, segments))
    # /clear-tokens is a name, but in /token/abc the rest is a secret.
    safe = safe[
        : next((at for at, part in enumerate(segments[:-1]) if _BEFORE_A_SECRET.fullmatch(part)), None)
    ]
    if not safe:
        return host
    if not _SAYS_LITTLE.fullmatch(safe[-1]):
        return re.sub("(?<=[a-z])(?=[A-Z])", " ", safe[-1])
    telling = [segment for segment in safe if not _SAYS_LITTLE.fullmatch(segment)]
    return f"{telling[-1] if telling else host} {safe[-1]}"


def _host_words(host: str) -> str:
    if re.fullmatch(r"[0-9.]+|.*:.*", host):
        return "localhost" if host in ("127.0.0.1", "::1") else f"host {host}"
    *subdomains, domain = re.sub(r"(?:\.com?)?\.\w+$", "", host.removeprefix("www.")).split(".")
    return " ".join([*filter(_reads_as_words, subdomains[-1:]), domain])


def _reads_as_words(text: str) -> bool:
    return all(map(_is_word, re.split(r"[-_.]|(?<=[a-z]{3})(?=[A-Z][a-z]{2})", text)))


def _is_word(text: str) -> bool:
    if re.fullmatch(r"v[0-9]{1,2}|[a-z]{1,3}", text):
        return True
    random = re.search(r"[^aeiouy]{5}|^[^aeiouy]+$|^[a-f]{7,}$", text.lower())
    return bool(re.fullmatch(r"[A-Za-z][a-z]{2,13}", text)) and not random
