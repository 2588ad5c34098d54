"""What a node says of itself, at one moment, to its health routes and its metrics."""

from dataclasses import dataclass

from cronce.model.lease import Ailment


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeStatus:
    name: str
    obstacle: str | None
    """Why it takes no work."""
    ailments: tuple[Ailment, ...]
    overloaded: bool = False
    running: int
    max_running: int
    config_error: str | None
    dropped_lines: int
    lease_seconds: float
    lease_age: float | None
    """None until the first renewal, before which `clock_offset` means nothing."""
    clock_offset: float

    @property
    def complaints(self) -> list[str]:
        """All that keeps it from being ready."""
        return [*filter(None, [self.obstacle]), *map(str, self.ailments)]
