"""Mistakes and warnings about a configuration."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cronce.errors import ConfigError
from cronce.text import counted, printable, redact

_MOST_SHOWN = 200


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(NamedTuple):
    place: Place
    message: str
    job: str | None = None

    def __str__(self) -> str:
        job = f"job {self.job[:130]!r}: " if self.job else ""
        return printable(redact(f"{self.place}: {job}{self.message}"))


@dataclass
class Findings:
    mistakes: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def refuse(self, place: Place, message: str, job: str | None = None) -> None:
        self.mistakes.append(Problem(place, message, job))

    def warn(self, place: Place, message: str, job: str | None = None) -> None:
        self.warnings.append(Problem(place, message, job))


class InvalidConfig(ConfigError):
    def __init__(self, problems: list[Problem]) -> None:
        # A mistake under `defaults` is met once for each job.
        self.problems = sorted(set(problems), key=lambda problem: (problem.place, str(problem)))
        lines = [str(problem) for problem in self.problems[:_MOST_SHOWN]]
        if len(self.problems) > _MOST_SHOWN:
            lines.append(f"... and {len(self.problems) - _MOST_SHOWN:,} more")
        super().__init__(
            "\n".join([f"the configuration has {counted(len(self.problems), 'mistake')}:", *lines])
        )
