"""The run with which a pipeline began."""

from datetime import datetime
from typing import NamedTuple

from cronce.model.run import slot_work


class Origin(NamedTuple):
    job: str
    work: str
    slot: datetime

    @classmethod
    def of(cls, text: str, slot: datetime) -> "Origin":
        job, _, task = text.partition("@")
        return cls(job, text if text == slot_work(job, slot) else task, slot)

    @property
    def is_slot(self) -> bool:
        """Then it joins with the same slot of other jobs."""
        return self.work == slot_work(self.job, self.slot)

    @property
    def is_firing(self) -> bool:
        """Then `work` is the id of that task."""
        return self.work.startswith(f"{slot_work(self.job, self.slot)}-")

    @property
    def text(self) -> str:
        return self.work if self.is_slot else f"{self.job}@{self.work}"
