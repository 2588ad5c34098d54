"""How many bytes of tasks to claim at once. Weighing them costs a read each, so light ones go unweighed."""

from collections.abc import Awaitable, Sequence

from cronce.model.portions import LIGHT, claims_weight, first_portion
from cronce.model.task import Candidate
from cronce.node.execution.call import Call
from cronce.node.portioner import Portioner
from cronce.reading import MIB

_LARGEST_CLAIM = 4 * MIB


class ClaimSizes:
    def __init__(self) -> None:
        self._portion = Portioner(_LARGEST_CLAIM)
        self._weights: dict[str, int] = {}
        """By job, the mean of its latest claim."""

    def must_weigh(self, job: str) -> bool:
        return job not in self._weights or self._weights[job] > LIGHT

    def worth_reading(self, job: str, wanted: int) -> int:
        weight = self._weights.get(job, 0)
        return min(wanted, self._portion.size // weight + 1) if weight > LIGHT else wanted

    def fitting(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return first_portion(candidates, lambda task: task.weight, self._portion.size)

    async def measure(
        self, job: str, chosen: Sequence[Candidate], claim: Awaitable[list[Call]]
    ) -> list[Call]:
        try:
            with self._portion.sending(sum(task.weight for task in chosen)):
                calls = await claim
        except Exception:
            self._weights.pop(job, None)
            raise
        if claims := [each for call in calls for each in call.claims]:
            self._weights[job] = claims_weight(claims) // len(claims)
        return calls
