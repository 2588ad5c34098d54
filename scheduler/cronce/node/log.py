"""Log lines: a sentence for people, and a stable `action` with fields for programs."""

import logging
import time

from cronce.store.connection import StoreError, explain
from cronce.text import counted

logger = logging.getLogger("cronce")
_REPEAT_AFTER = 30.0


def dropped_notice(node: str, count: int) -> logging.LogRecord:
    message = f"dropped {counted(count, 'line')} that the log did not take"
    fields = {"node": node, "action": "log_dropped", "count": count}
    return logger.makeRecord(logger.name, logging.WARNING, "", 0, message, (), None, extra={"cronce": fields})


class Log:
    def __init__(self, node: str) -> None:
        self._node = node
        self._last_trouble = -_REPEAT_AFTER

    def say(self, action: str, message: str, level: int = logging.INFO, **fields: object) -> None:
        logger.log(level, "%s", message, extra={"cronce": {"node": self._node, "action": action, **fields}})

    def warn(self, action: str, message: str, **fields: object) -> None:
        self.say(action, message, logging.WARNING, **fields)

    def trouble(self, error: Exception) -> None:
        """For an error after which the caller tries again. An outage gets a line now and then."""
        if not isinstance(error, StoreError):
            fields = {"node": self._node, "action": "error"}
            logger.error("an unexpected error; trying again", exc_info=error, extra={"cronce": fields})
        elif time.monotonic() - self._last_trouble >= _REPEAT_AFTER:
            self._last_trouble = time.monotonic()
            self.warn("database_error", f"{explain(error)}; trying again")
