"""The layout of the YAML.

Jobs share their settings through anchors. `defaults` would clash with the next crontab imported into the
same folder, and would reach the jobs of other files.
"""

from cronce.config.crontab.lines import Assignment
from cronce.config.crontab.scalars import comment, indented, literal, pair, scalar

_PREAMBLE = (
    "# Unlike under cron, each slot runs on one node, a job never overlaps itself, the newest slot missed",
    "# in the last hour is made up for, and jobs inherit the node's environment, PATH included.",
)


class Document:
    """Takes a crontab's parts in order. Comments go with whatever follows them."""

    def __init__(self, source: str) -> None:
        self._head = [comment(f"# Imported from {source}."), *_PREAMBLE, ""]
        self._settings: list[str] = []
        self._jobs: list[str] = []
        self._comments: list[str] = []
        self._assignments: list[tuple[list[str], Assignment, str]] = []
        self._shared: dict[str, str] = {}
        self._anchor = self._env_anchor = ""

    def add_comment(self, text: str) -> None:
        self._comments.append(comment(text))

    def add_unused(self, text: str, why: str) -> None:
        self._jobs += ["", *self._take_comments(), comment(f"# {why}"), comment(f"# {text}".rstrip())]

    def add_assignment(self, assignment: Assignment, text: str) -> None:
        comments = self._take_comments()
        if not (self._assignments or self._jobs):
            self._head += [*comments, ""]
            comments = []
        self._assignments.append((comments, assignment, text))

    def add_job(self, name: str, line: int, shared: dict[str, str], own: dict[str, str]) -> None:
        if self._assignments or not self._anchor:
            self._add_settings(line, shared)
        keys = [f"<<: *{self._anchor}"]
        for key, value in own.items():
            keys += [f'schedule: "{value}"'] if key == "schedule" else _setting(key, value)
        self._jobs += ["", *self._take_comments(), f"{scalar(name)}:  # line {line}", *indented(keys)]

    def finish(self) -> str:
        for comments, _, text in self._assignments:
            self._jobs += ["", *comments, comment(f"# No job follows: {text}".rstrip())]
        jobs = _trimmed([*self._jobs, "", *self._take_comments()])
        settings = ["x-settings:", *indented(self._settings), ""] if self._settings else []
        return "\n".join([*_trimmed(self._head), "", *settings, "jobs:", *indented(jobs)]) + "\n"

    def _add_settings(self, line: int, shared: dict[str, str]) -> None:
        anchor = f"from-line-{line}" if self._anchor else "cron"
        rows = [f"<<: *{self._anchor}"] if self._anchor else []
        for key, value in shared.items():
            if self._shared.get(key) != value:
                rows += _setting(key, value)
        if self._assignments:
            inherited = [f"<<: *{self._env_anchor}"] if self._env_anchor else []
            self._env_anchor = f"{anchor}-env"
            rows += [f"env: &{self._env_anchor}", *indented(inherited + self._take_variables())]
        self._settings += [f"- &{anchor}", *indented(rows)]
        self._anchor, self._shared = anchor, shared

    def _take_variables(self) -> list[str]:
        rows = []
        last = {assignment.name: assignment for _, assignment, _ in self._assignments}
        for comments, assignment, text in self._assignments:
            rows += comments
            if last[assignment.name] is assignment:
                rows += pair(assignment.name, literal(assignment.value))
            else:
                rows.append(comment(f"# Set again below: {text}".rstrip()))
        self._assignments = []
        return rows

    def _take_comments(self) -> list[str]:
        comments, self._comments = self._comments, []
        return _trimmed(comments)


def _setting(key: str, value: str) -> list[str]:
    return pair(key, value if key == "command" else literal(value))


def _trimmed(rows: list[str]) -> list[str]:
    """Without blank lines at the ends, or several in a row."""
    kept = [row for before, row in zip(["", *rows], rows, strict=False) if row or before]
    return kept[:-1] if kept and not kept[-1] else kept
