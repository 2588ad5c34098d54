"""A job's name, from the program that its command runs.

Names are stored and shown everywhere, so they draw on no argument that could be a secret.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from pathlib import PurePosixPath
from typing import NamedTuple

from cronce.config.crontab.urls import url_subject
from cronce.config.crontab.wrappers import (
    INTERPRETERS,
    NEW_CONTAINER,
    SHELLS,
    Wrapper,
    after_options,
    wrapper_of,
)

_TOKEN = re.compile(r"""[0-9&]?[<>]+&?[ \t]*[^\s;&|()]*|[;&|]+|(?:"[^"]*"|'[^']*'|\\.|[^\s;&|()<>])+""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_TEMPLATE = re.compile(r"\{\{[^{}]{0,200}\}\}")
_PREPARES = re.compile(
    r"cd|pushd|sleep|test|\[\[?|source|\.|export|set|umask|ulimit|for|while|command|mkdir|pgrep|done|fi|}"
)
_HAS_SUBCOMMANDS = re.compile(
    r"manage|django-admin|artisan|console|rake|rails|flask|npm|pnpm|yarn|occ|drush|magento|yii|cake"
)
_TOOLS_WITH_SUBCOMMANDS = re.compile(r"git|docker|systemctl|certbot|restic|borg|rclone|apt(?:-get)?|make|wp")
_GENERIC = ("run", "main", "index", "cron", "start", "job", "script", "task", "app", "cli", "__main__")
_PLAIN_FOLDERS = ("bin", "sbin", "src", "dist", "scripts", "current", "local", "usr", "var", "www", "html")
_EXTENSION = re.compile(r"\.(?:sh|bash|py|php|rb|pl|[cm]?js|ts|phar|jar|dll|R|go|lua|ps1)$")
# A request that tells a monitor about the work, and is not the work.
_REPORTS = re.compile(r"hc-ping|healthchecks|cronitor|nosnch|/start\b")
_LONGEST = 48
_MOST_WORDS, _DEEPEST = 200, 12


class _Worth(IntEnum):
    """How much a part of a line says about the job."""

    NOTHING = 0
    PREPARATION = 1
    HINT = 2
    WORK = 3


class _Subject(NamedTuple):
    words: str = ""
    worth: _Worth = _Worth.NOTHING


class Names:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()

    def take(self, command: str) -> str:
        subject = _of_line(_TEMPLATE.sub("", command), 0).words
        words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", subject.lower()))
        name = stem = "-".join(words)[:_LONGEST].rstrip("-") or "job"
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}-{self._uses[stem] + 1}"
        self._taken.add(name)
        return name


def _of_line(line: str, depth: int) -> _Subject:
    best, folder = _Subject(), ""
    for words in _simple_commands(line):
        subject = _of_command(words[:_MOST_WORDS], depth)
        if subject.words in _GENERIC:
            subject = subject._replace(words=_with_detail(PurePosixPath(folder, subject.words), []))
        elif len(words) == 2 and words[0] == "cd":
            folder = words[1]
        if subject.worth > best.worth and re.search(r"[^\W_]", subject.words):
            best = subject
    if not best.words and (emptied := re.match(r"(?::[ \t]*)?>[ \t]*(\S+)", line)):
        return _Subject(f"empty {PurePosixPath(emptied[1]).name}", _Worth.WORK)
    return best


def _simple_commands(line: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in [*_TOKEN.findall(line), ";"]:
        if not token.strip(";&|"):
            yield words
            words = []
        elif not re.match(r"[0-9&]?[<>]", token):
            words.append(_QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", token))


def _of_command(words: list[str], depth: int) -> _Subject:
    words = after_options(words, "")
    if not words or depth > _DEEPEST:
        return _Subject()
    path, arguments = PurePosixPath(words[0]), words[1:]
    program = path.name or words[0]
    if program.startswith("$"):  # $PYTHON
        program = program.strip("${}").lower().removesuffix("_bin")
    if program in ("source", ".") and arguments:
        return _Subject(_with_detail(PurePosixPath(arguments[0]), []), _Worth.HINT)
    if _PREPARES.fullmatch(re.sub("^(?:/usr)?/bin/", "", words[0])):
        return _Subject(program, _Worth.PREPARATION)
    if program in ("echo", "printf", "date", "logger"):
        return _Subject(program, _Worth.HINT)
    if program in ("curl", "wget"):
        words_of_url = url_subject(program, arguments) or program
        return _Subject(words_of_url, _Worth.HINT if _REPORTS.search(" ".join(arguments)) else _Worth.WORK)
    if arguments and (found := wrapper_of(program, arguments)):
        inner = _of_wrapped(program, *found, depth + 1)
        return inner if inner.words else _Subject(program, _Worth.PREPARATION)
    return _Subject(_with_detail(path, arguments), _Worth.WORK)


def _of_wrapped(program: str, wrapper: Wrapper, arguments: list[str], depth: int) -> _Subject:
    rest = after_options(arguments, wrapper.options_with_value)
    operands = rest[: wrapper.operands]
    if program == "runuser" and "-u" in arguments[:1]:
        operands, rest = [], after_options(arguments[2:], "")
    elif operands:
        rest = after_options(rest[len(operands) :], wrapper.options_with_value)
    # One more, since an option's value may have been taken for the program.
    own = arguments[: len(arguments) - len(rest) + 1]
    for option, value in zip(own, arguments[1:], strict=False):
        if re.fullmatch(SHELLS, program) and re.fullmatch(r"-[a-z]*c|--command", option):
            return _of_line(value, depth)
        if re.fullmatch(INTERPRETERS, program) and _runs_code(program, option):
            return _of_code(program, value)
    if program == "ssh":
        return _of_line(" ".join(rest), depth)
    # What follows an image may be arguments for its entry point.
    if wrapper is NEW_CONTAINER and operands and not (rest and _is_program(rest[0], rest[1:])):
        return _Subject(re.split("[:@]", PurePosixPath(operands[0]).name)[0], _Worth.WORK)
    if program == "java" and rest and not rest[0].endswith(".jar"):
        return _Subject(rest[0].rpartition(".")[2], _Worth.WORK)
    return _of_command(rest, depth)


def _is_program(word: str, arguments: list[str]) -> bool:
    return bool(_EXTENSION.search(word) or _HAS_SUBCOMMANDS.fullmatch(word) or wrapper_of(word, arguments))


def _runs_code(interpreter: str, option: str) -> bool:
    letters = "c" if interpreter.startswith("py") else "r" if interpreter.startswith("php") else "eE"
    return option == "--eval" or bool(re.fullmatch(f"-[a-z]{{0,3}}[{letters}]", option))


def _of_code(interpreter: str, code: str) -> _Subject:
    """By the last statement's first call. From its first quote on, a statement could hold anything."""
    statements = re.split(r"""["'`#]""", code)[0].split(";")
    calls = [call[1] for text in statements if (call := re.match(r"\s*([A-Za-z_][\w.:]*)\(", text))]
    if not calls or "sleep" in code:
        return _Subject(interpreter, _Worth.PREPARATION)
    return _Subject(calls[-1], _Worth.HINT)


def _with_detail(path: PurePosixPath, arguments: list[str]) -> str:
    program = _EXTENSION.sub("", path.name)
    first = arguments[0] if arguments and re.fullmatch(r"[a-z][a-z_:-]*", arguments[0]) else ""
    if first and _HAS_SUBCOMMANDS.fullmatch(program) and first != "run":
        return first
    if _TOOLS_WITH_SUBCOMMANDS.fullmatch(program):
        return f"{program} {first}"
    if program == "run-parts":
        return next((PurePosixPath(word).name for word in arguments if word.startswith("/")), program)
    if program in _GENERIC:
        folders = [folder for folder in path.parent.parts if folder not in _PLAIN_FOLDERS]
        return " ".join([*folders[-1:], program])
    return program
