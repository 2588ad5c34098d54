"""An embedded node's log. The application's handlers may block, so they are called on another thread."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from cronce.node.log import dropped_notice
from cronce.node.spool import Spool

_USED_BY_A_NODE = ("cronce", "asyncio", "apscheduler", "pymongo")
_RECORD_SIZE = 1000


@contextmanager
def diverted_log(node: str) -> Iterator[None]:
    """For what this thread logs. Other threads, which are the application's, log as ever."""
    thread, spool = threading.get_ident(), Spool(_hand_over, partial(dropped_notice, node))

    def divert(record: logging.LogRecord) -> bool:
        if threading.get_ident() != thread:
            return True
        spool.put(record, _RECORD_SIZE + len(record.getMessage()))
        return False

    names = [name for name in list(logging.root.manager.loggerDict) if name.startswith(_USED_BY_A_NODE)]
    loggers = [logging.getLogger(name) for name in names]
    # First, so that the application's filters see a record once. New lists, since other threads read them.
    for logger in loggers:
        logger.filters = [divert, *logger.filters]
    try:
        yield
    finally:
        for logger in loggers:
            logger.filters = [each for each in logger.filters if each is not divert]
        spool.close()


def _hand_over(records: list[logging.LogRecord]) -> None:
    for record in records:
        logging.getLogger(record.name).handle(record)
