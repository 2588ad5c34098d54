"""One row of the table of targets."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    measure: str
    value: float
    unit: str
    limit: float
    at_least: bool = False
    reference: float | None = None
    """With one, the limit applies to the ratio of the value to it."""
    against: str = ""

    @property
    def judged(self) -> float:
        if self.reference is None:
            return self.value
        # A reference that failed to finish proves nothing.
        return self.value / self.reference if 0 < self.reference < math.inf else math.nan

    @property
    def met(self) -> bool:
        return self.judged >= self.limit if self.at_least else self.judged <= self.limit
