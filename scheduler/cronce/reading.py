"""From a file or a pipe to text, within limits. Every reader of people's input starts here."""

import io
import json
from typing import NamedTuple

MIB = 2**20

Source = bytes | io.BufferedIOBase


class Limits(NamedTuple):
    """They are held against the bytes as those arrive, so that input which never ends is refused early."""

    size: int
    lines: int | None = None
    line_size: int | None = None


class TooLarge(ValueError):
    """The message goes on from the input's name: "is over 4 MiB"."""


class LongLine(TooLarge):
    pass


class Undecodable(ValueError):
    def __init__(self, error: UnicodeDecodeError) -> None:
        self.encoding = error.encoding.upper()
        self.line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        super().__init__(f"the byte {error.object[error.start]:#x} is not {self.encoding}")


def read_text(source: Source, limits: Limits, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 with a byte order mark."""
    data = _read_bytes(io.BytesIO(source) if isinstance(source, bytes) else source, limits)
    try:
        # Three bytes hold the mark. Given more, it would also take a stray NUL for a sign of UTF-16.
        return data.decode(json.detect_encoding(data[:3]), errors)
    except UnicodeDecodeError as error:
        raise Undecodable(error) from None


def _read_bytes(stream: io.BufferedIOBase, limits: Limits) -> bytearray:
    data, feeds, returns, unended = bytearray(), 0, 0, 0
    while chunk := stream.read1(MIB):
        data += chunk
        feeds, returns = feeds + chunk.count(b"\n"), returns + chunk.count(b"\r")
        last_end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        unended = len(chunk) - last_end - 1 + (unended if last_end < 0 else 0)
        if len(data) > limits.size:
            raise TooLarge(f"is over {limits.size // MIB} MiB")
        if limits.lines and max(feeds, returns) > limits.lines:
            raise TooLarge(f"has over {limits.lines:,} lines")
        if limits.line_size and unended > limits.line_size:
            raise LongLine(f"has over {limits.line_size // MIB} MiB in line {max(feeds, returns) + 1}")
    return data
