"""`${NAME}` and `${NAME:-default}`."""

import re
from collections.abc import Callable, Mapping

_REFERENCE = re.compile(r"\$\$\{|\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^}]*))?\}")


def fill(text: str, environment: Mapping[str, str], unset: Callable[[str], None]) -> str:
    """Replace the references, once: what a variable holds is never read as a reference."""

    def value(found: re.Match[str]) -> str:
        name, default = found["name"], found["default"]
        if name is None:
            return "${"
        if default is not None:
            return environment.get(name) or default
        if name not in environment:
            unset(name)
        return environment.get(name, "")

    return _REFERENCE.sub(value, text) if "${" in text else text


def unset_message(name: str) -> str:
    return f"${{{name}}} is not set; export it, give a default as ${{{name}:-value}}, or write $${{ for a literal"
