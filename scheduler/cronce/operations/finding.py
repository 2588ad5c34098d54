"""One line of `cronce doctor`."""

from typing import NamedTuple


class Finding(NamedTuple):
    check: str
    result: str
    """`ok`, `warning` or `failed`."""
    detail: str
