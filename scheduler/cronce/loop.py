"""An event loop on which a name server that hangs holds up only those who ask it."""

import asyncio
import socket
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

from cronce.runners.threads import in_thread

T = TypeVar("T")

_ASK_AFRESH_AFTER = 30.0


class Loop(asyncio.SelectorEventLoop):
    """The usual one looks names up on its few shared workers, and waits for them at the exit."""

    def __init__(self) -> None:
        super().__init__()
        self._lookups: dict[object, tuple[float, asyncio.Future[Any]]] = {}

    async def getaddrinfo(self, host: Any, port: Any, **options: int) -> Any:
        """Those who ask the same at once share a thread."""
        question = (host, port, *sorted(options.items()))
        asked_at, lookup = self._lookups.get(question, (0.0, None))
        if lookup is None or lookup.done() or self.time() - asked_at > _ASK_AFRESH_AFTER:
            try:
                lookup = in_thread(partial(socket.getaddrinfo, host, port, **options))
            except RuntimeError as error:  # Callers expect this kind, and try again.
                raise OSError(f"cannot look up {host}: {error}") from None
            lookup.add_done_callback(asyncio.Future.exception)  # All who asked may have given up.
            self._lookups[question] = self.time(), lookup
        return await asyncio.shield(lookup)


def run(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=Loop) as runner:
        return runner.run(main)
