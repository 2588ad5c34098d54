"""The attempts that have ended on this node and are yet to be completed."""

from collections.abc import Awaitable, Callable

from cronce.model.claim import Ended
from cronce.node.completion.completer import Completer
from cronce.node.routines import Routine

AT_ONCE = 500


class Backlog:
    def __init__(self, completer: Completer, quiet: Callable[[], Awaitable[None]]) -> None:
        self._completer, self._quiet = completer, quiet
        self._ended: list[Ended] = []
        self.routine = Routine("completion", self._complete_some)

    def size(self) -> int:
        return len(self._ended)

    def run_ids(self) -> set[str]:
        return {each.claim.run_id for each in self._ended}

    def holds_under(self, lease: str) -> bool:
        return any(each.claim.lease == lease for each in self._ended)

    def add(self, ended: Ended) -> None:
        self._ended.append(ended)
        self.routine.again()

    async def _complete_some(self) -> None:
        if not self._ended:
            return
        await self._quiet()
        some = self._ended[:AT_ONCE]
        await self._completer.complete(some, own=True)
        del self._ended[: len(some)]
        if self._ended:
            self.routine.again()
