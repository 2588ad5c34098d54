"""Work that may block, kept off the loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Raises `RuntimeError` if there is no thread to be had.

    The loop's own pool would not do: it can be full of work that hangs, and the process waits for it at exit.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def do() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    return asyncio.wrap_future(future)
