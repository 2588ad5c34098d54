"""From the bytes of a file or a pipe to text, within limits. Every reader of people's input starts here."""

import codecs
import io
import json
from typing import IO, NamedTuple

MIB = 2**20
_CHUNK = 64 * 1024


class Limits(NamedTuple):
    size: int
    lines: int | None = None
    line_length: int | None = None
    """In characters, and longer than a chunk."""


class TooLarge(ValueError):
    """The message goes on from the input's name: "is over 4 MiB"."""


class LongLine(TooLarge):
    pass


class Undecodable(ValueError):
    def __init__(self, line: int, byte: int, encoding: str) -> None:
        super().__init__(f"the byte {byte:#x} is not {encoding}")
        self.line, self.encoding = line, encoding


def read_text(source: bytes | IO[bytes], limits: Limits, errors: str = "strict") -> str:
    """UTF-8, or what a byte order mark says. Reading stops at the first limit or bad byte."""
    stream = io.BytesIO(source) if isinstance(source, bytes) else source
    chunk = stream.read(_CHUNK)
    # Three bytes hold the mark. Given more, it would also take a stray NUL for a sign of UTF-16.
    encoding = json.detect_encoding(chunk[:3])
    decoder, lines = codecs.getincrementaldecoder(encoding)(errors), _Lines(limits)
    # Bytes are kept until the end, since text can take four times their memory.
    data = bytearray()
    try:
        while True:
            data += chunk
            if len(data) > limits.size:
                raise TooLarge(f"is over {limits.size // MIB} MiB")
            lines.add(decoder.decode(chunk))
            if len(chunk) < _CHUNK:
                break
            chunk = stream.read(_CHUNK)
        lines.add(decoder.decode(b"", final=True))
        return data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        lines.add(error.object[: error.start].decode(error.encoding, "replace"))
        raise Undecodable(lines.ended + 1, error.object[error.start], error.encoding.upper()) from None


class _Lines:
    """Counts and measures lines, whichever way they end."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._after_return = False
        self._unended = 0
        self.ended = 0

    def add(self, text: str) -> None:
        if self._after_return:
            text = text.removeprefix("\n")
        self._after_return = text.endswith("\r")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        _, most, longest = self._limits
        if longest and self._unended + len(text.partition("\n")[0]) > longest:
            raise LongLine(f"has over {longest:,} characters in line {self.ended + 1}")
        self.ended += text.count("\n")
        self._unended = len(text.rpartition("\n")[2]) + (0 if "\n" in text else self._unended)
        if most and self.ended + bool(self._unended) > most:
            raise TooLarge(f"has over {most:,} lines")
