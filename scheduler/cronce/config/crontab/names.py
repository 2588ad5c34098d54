"""A job's name, from the program that its command runs.

Names are stored and shown everywhere, so they draw on no argument that could be a secret.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

_TOKEN = re.compile(r"""[0-9&]?[<>]+&?[ \t]*[^\s;&|()]*|[;&|]+|(?:"[^"]*"|'[^']*'|\\.|[^\s;&|()<>])+""")
_PREPARES = re.compile(
    r"cd|pushd|sleep|test|\[\[?|source|\.|export|set|umask|ulimit|for|command|mkdir|done|fi|}"
)
_WRAPS = re.compile(
    r"flock|nice|ionice|timeout|nohup|chronic|cronic|env|sudo|exec|time|setsid|run-one|if|then|else|do|!|{"
    r"|(?:ba|da|z|k)?sh|(?:python|php|ruby|perl|node)[0-9.]*|bundle|poetry|uv|pipenv|run"
)
_HAS_SUBCOMMANDS = re.compile(r"manage|django-admin|artisan|console|rake|rails|flask|npm|yarn")
_TOOLS_WITH_SUBCOMMANDS = re.compile(r"git|docker|systemctl|certbot|restic|borg|rclone|apt(?:-get)?|make|wp")
_GENERIC = ("run", "main", "index", "cron", "start", "job", "script")
_EXTENSION = re.compile(r"\.(?:sh|bash|py|php|rb|pl|js|phar)$")
_LONGEST = 48


class Names:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()

    def take(self, command: str) -> str:
        words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", _subject(command).lower()))
        name = stem = "-".join(words)[:_LONGEST].rstrip("-") or "job"
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}-{self._uses[stem] + 1}"
        self._taken.add(name)
        return name


def _subject(line: str) -> str:
    return next(filter(None, map(_program, _simple_commands(line))), "")


def _simple_commands(line: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in _TOKEN.findall(line):
        if not token.strip(";&|"):
            yield words
            words = []
        elif not re.match(r"[0-9&]?[<>]", token):
            words.append(token[1:-1] if token[0] in "\"'" and token[-1] == token[0] else token)
    yield words


def _program(words: list[str]) -> str:
    wrapper, lock_file_due, skip = "", False, False
    for index, word in enumerate(words):
        program, arguments = PurePosixPath(word).name, words[index + 1 : index + 6]
        if skip or re.match(r"\w+=|[0-9.]+[smhd]?$", word):
            skip = False
        elif word.startswith("-"):
            if re.fullmatch(r"-l?c", word) and re.fullmatch(r"flock|.*sh", wrapper) and arguments:
                return _subject(arguments[0])
            if word in ("-c", "-e", "-r") and re.match("python|php|ruby|perl|node", wrapper):
                return ""  # Code, not a file.
            skip = (wrapper, word) in (("sudo", "-u"), ("sudo", "-g"), ("timeout", "-s"))
        elif lock_file_due:
            lock_file_due = False
        elif _PREPARES.fullmatch(program or word):
            return ""
        elif _WRAPS.fullmatch(program) and arguments:
            wrapper, lock_file_due = program, program == "flock"
        else:
            return _with_detail(PurePosixPath(word), arguments)
    return ""


def _with_detail(path: PurePosixPath, arguments: list[str]) -> str:
    program = _EXTENSION.sub("", path.name)
    first = arguments[0] if arguments and re.fullmatch(r"[a-z][a-z_:-]*", arguments[0]) else ""
    if first and _HAS_SUBCOMMANDS.fullmatch(program) and first != "run":
        return first
    if _TOOLS_WITH_SUBCOMMANDS.fullmatch(program):
        return f"{program} {first}"
    if program == "run-parts":
        return next((PurePosixPath(word).name for word in arguments if word.startswith("/")), program)
    if program in _GENERIC and path.parent.name not in ("bin", "sbin"):
        return f"{path.parent.name} {program}"
    return program
