"""The command that lists who changed what."""


def audit() -> None:
    """Show who changed what."""
    raise NotImplementedError
