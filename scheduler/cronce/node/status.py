"""What a node says of itself, at one moment, to its health routes and its metrics."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeStatus:
    name: str
    obstacle: str | None
    """Why it takes no work."""
    running: int
    max_running: int
    config_error: str | None
    lease_seconds: float
    lease_age: float | None
    """None until the first renewal, before which `clock_offset` means nothing."""
    clock_offset: float
