"""Programs that only run another: where, among their arguments, that one starts."""

import re
from typing import NamedTuple


class Wrapper(NamedTuple):
    programs: str
    options_with_value: str = ""
    operands: int = 0
    """How many words of its own come before the program: a lock file, a user, a host, a container."""


_SHELL = r"(?:ba|da|a|z|k)?sh"
SHELLS = rf"{_SHELL}|su|runuser|flock"
INTERPRETERS = r"(?:python|pypy|php|ruby|perl|node|nodejs|lua)[0-9.]*(?:-cli|-cgi)?|Rscript"

_CONTAINER_OPTIONS = (
    "-[uewvpfnclmh]|--(?:user|env|env-file|workdir|volume|volumes-from|mount|name|network|net|publish|file"
    "|project-name|project-directory|profile|namespace|container|context|label|entrypoint|memory|hostname)"
)
NEW_CONTAINER = Wrapper(r"(?:docker|podman)(?:[ -]compose)? run", _CONTAINER_OPTIONS, operands=1)
_WRAPPERS = (
    Wrapper(r"if|then|else|do|!|{|exec|time|nohup|setsid|chronic|cronic|run-one|nice|stdbuf|busybox|nocache"),
    Wrapper(r"ionice|chrt|taskset|lockrun|xvfb-run|dumb-init|tini|with-contenv|cpulimit", "--class"),
    Wrapper(r"env", "-[uC]|--(?:unset|chdir)"),
    Wrapper(r"sudo|doas", "-[ugD]|--(?:user|group)"),
    Wrapper(r"timeout", "-s|--signal"),
    Wrapper(r"flock|lockf|setlock|gosu|su-exec|(?:s6-)?setuidgid|envdir|chroot", operands=1),
    Wrapper(r"su|runuser", "-[sg]|--shell", operands=1),
    Wrapper(r"ssh", "-[iplFoJ]", operands=1),
    Wrapper(r"sshpass", "-[pf]"),
    Wrapper(r"systemd-cat|systemd-run|chpst", "-[tpue]|--(?:identifier|unit|property)"),
    Wrapper(r"runitor", "--?(?:uuid|slug|ping-key|api-url)"),
    Wrapper(r"cronitor exec", "-k|--(?:api-key|ping-api-key|env)", operands=1),
    NEW_CONTAINER,
    Wrapper(r"(?:docker|podman|kubectl)(?:[ -]compose)? exec", _CONTAINER_OPTIONS, operands=1),
    Wrapper(r"(?:bundle|rbenv|pyenv|asdf|npm|pnpm) exec|(?:npm|pnpm|yarn|composer) run(?:-script)?|npx|uvx"),
    Wrapper(
        r"(?:poetry|uv|pipenv|pdm|hatch|pipx|conda|mamba|micromamba|deno|bun|go) run",
        "-[np]|--(?:name|prefix|project|directory|with|python|env-file)",
    ),
    Wrapper(_SHELL, "-[a-z]*o"),
    Wrapper(rf"{INTERPRETERS}|tsx|ts-node|dotnet|pwsh", "-[dWXIrc]|--require"),
    Wrapper(r"java", "-cp|-classpath|--class-path"),
)
_BY_PATTERN = [(re.compile(wrapper.programs), wrapper) for wrapper in _WRAPPERS]
_HAS_WRAPPING_SUBCOMMANDS = re.compile(r"(?:docker|podman)(?:-compose)?|kubectl|poetry|uv|cronitor")
_SECRET_OPTION = re.compile(r"--?[\w-]{0,40}(?:pass|token|secret|key|auth)[\w-]{0,40}", re.IGNORECASE)
_MOST_SUBCOMMANDS = 2


def wrapper_of(program: str, arguments: list[str]) -> tuple[Wrapper, list[str]] | None:
    """With the arguments that follow its subcommand, if it has one."""
    for _ in range(_MOST_SUBCOMMANDS + 1):
        for pattern, wrapper in _BY_PATTERN:
            if pattern.fullmatch(program):
                return wrapper, arguments
        if _HAS_WRAPPING_SUBCOMMANDS.match(program):
            arguments = after_options(arguments, _CONTAINER_OPTIONS)
        if not arguments:
            break
        program, arguments = f"{program} {arguments[0]}", arguments[1:]
    return None


def after_options(arguments: list[str], with_value: str) -> list[str]:
    """Without the options, numbers and variables that come first."""
    index = 0
    while index < len(arguments) and re.match(r"-|\w+=|[0-9][0-9.,]*[smhd]?$|0x", arguments[index]):
        option = arguments[index]
        index += 2 if re.fullmatch(with_value, option) or _SECRET_OPTION.fullmatch(option) else 1
    return arguments[index:]
