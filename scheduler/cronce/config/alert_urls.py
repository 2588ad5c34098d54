"""An entry of `notify.to`, which may hold several URLs, as a variable's value often does."""

import re
from functools import lru_cache

# Not just any #, which also starts a chat's channel.
_COMMENT = re.compile(r"^\s*#.*|\s#(?:\s.*|\w+://.*)?$")
_ENCLOSED = re.compile(r"""\s*[\[({"']""")
_SECOND_URL_IN_PATH = re.compile(r"[^:]*://[^?]*[^\w/?][a-z0-9]+://")


def split_urls(entry: str) -> list[str]:
    """As Apprise splits them: at a comma, a semicolon or a space that another URL follows."""
    from apprise.utils.parse import parse_urls

    urls: list[str] = []
    # Line by line, because Apprise drops a URL whose next line is not one.
    for line in entry.split("\n"):
        urls += parse_urls(_COMMENT.sub("", line), store_unparseable=False)  # type: ignore[no-untyped-call]
    # A lone URL's last option may end in a comma.
    return [url if len(urls) == 1 and "?" in url else url.rstrip(",; \t") for url in urls]


@lru_cache(maxsize=1024)
def check_urls(entry: str) -> str:
    from apprise import Apprise

    urls = split_urls(entry)
    if _ENCLOSED.match(entry) or any(map(_SECOND_URL_IN_PATH.match, urls)):
        raise ValueError("is not a plain list of URLs; put commas between them, and no brackets or quotes")
    if not urls or any(Apprise.instantiate(url) is None for url in urls):
        raise ValueError("is not an Apprise URL; write one such as json://host/path or mailto://...")
    return entry
