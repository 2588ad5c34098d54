"""How long to wait before trying again what keeps failing. Pure, with time as an argument."""

from dataclasses import dataclass

_FIRST = 0.25
_LONGEST = 5.0


@dataclass
class Backoff:
    forgiven_after: float
    """A try that holds for this long starts the count afresh."""
    _delay: float = 0.0
    _tried_at: float = float("-inf")

    def after_failure(self, now: float) -> float:
        """The wait before the next try. There is none after the first failure."""
        is_first = now - self._tried_at >= self.forgiven_after
        self._delay = 0.0 if is_first else min(max(2 * self._delay, _FIRST), _LONGEST)
        self._tried_at = now + self._delay
        return self._delay
