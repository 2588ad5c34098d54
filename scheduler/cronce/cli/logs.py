"""The form of a node's log: lines for a terminal, or JSON."""

import atexit
import json
import logging
import os
import sys
import time
from collections.abc import Callable
from zlib import crc32

from cronce.cli.stderr import SpooledStderr
from cronce.node.log import dropped_notice
from cronce.text import iso, printable, redact, utc

_NODE_COLOURS = (36, 35, 34, 32)
_LEVEL_COLOURS = {logging.WARNING: 33, logging.ERROR: 31}


class _Lines(logging.Formatter):
    def __init__(self, terminal: bool, colour: bool) -> None:
        super().__init__()
        self._terminal, self._colour = terminal, colour

    def format(self, record: logging.LogRecord) -> str:
        when = (
            time.strftime("%H:%M:%S", time.localtime(record.created))
            if self._terminal
            else iso(utc(record.created))
        )
        node, message = (
            printable(getattr(record, "cronce", {}).get("node", record.name)),
            super().format(record),
        )
        message = printable(message if hasattr(record, "line") else redact(message))
        if record.levelno > logging.INFO:
            message = self._paint(
                f"{record.levelname.lower()}: {message}", _LEVEL_COLOURS.get(record.levelno, 31)
            )
        shade = _NODE_COLOURS[(crc32(node[:-1].encode()) + ord(node[-1:] or " ")) % len(_NODE_COLOURS)]
        return f"{self._paint(when, 2)} {self._paint(node, shade)}  {message}"

    def _paint(self, text: str, code: int) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._colour else text


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": iso(utc(record.created)), "level": record.levelname.lower(), "action": "library"}
        message = record.line if hasattr(record, "line") else redact(super().format(record))
        return json.dumps(line | getattr(record, "cronce", {}) | {"message": message})


class _Handler(logging.Handler):
    def __init__(self, stream: SpooledStderr) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._stream.write_line(self.format(record))
        except Exception:
            self.handleError(record)


def set_up(node: str, form: str, level: str, colour_allowed: bool) -> Callable[[], int]:
    """Returns what counts the dropped lines."""
    real = sys.stderr or open(os.devnull, "w")  # noqa: SIM115 - It is None if the descriptor was closed.
    terminal = real.isatty()
    formatter = _Json() if form == "json" else _Lines(terminal, terminal and colour_allowed)
    stream = SpooledStderr(
        os.dup(real.fileno()), real.encoding, lambda count: formatter.format(dropped_notice(node, count))
    )
    sys.stderr = stream
    atexit.register(stream.finish)
    handler = _Handler(stream)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("cronce").setLevel(level.upper())
    return stream.spool.dropped
