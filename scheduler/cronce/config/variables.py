"""`${NAME}` and `${NAME:-default}`."""

import re
from collections.abc import Callable, Mapping

_REFERENCE = re.compile(r"\$\$\{|\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^}]*))?\}")
_OTHER_FORM = re.compile(r"(?<!\$)\$\{([A-Za-z_][A-Za-z0-9_]*)(?:[-?+=]|:[?+=])")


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

    if "${" not in text:
        return text
    # No reference ends after the last brace, and looking for one there would take quadratic time.
    end = text.rfind("}") + 1
    return _REFERENCE.sub(value, text[:end]) + text[end:].replace("$${", "${")


def mistakes(text: str, environment: Mapping[str, str]) -> list[str]:
    """Unset variables, and the shell's other forms, which would otherwise reach the job as they are."""
    unset: list[str] = []
    fill(text, environment, unset.append)
    return [unset_message(name) for name in unset] + [
        f"{found[1]} is written in a form that only a shell knows; use ${{NAME}} or ${{NAME:-default}}, "
        "or $${ for a literal"
        for found in _OTHER_FORM.finditer(text)
    ]


def unset_message(name: str) -> str:
    # Not the real name in the example: after TOKEN: the rest would be hidden as a secret.
    fixes = "export it, give a default as in ${NAME:-default}, or write $${ for a literal"
    return f"${{{name}}} is not set; {fixes}"
