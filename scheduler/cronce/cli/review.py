"""Commands for reviewing a change before it is deployed."""


def diff() -> None:
    """Show what a change to the configuration would do."""
    raise NotImplementedError


def schema() -> None:
    """Print a JSON Schema of the YAML, for editors."""
    raise NotImplementedError
