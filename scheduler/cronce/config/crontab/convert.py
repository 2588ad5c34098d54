"""Walk a crontab from the top, carrying its assignments along."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import PurePath

from cronce.config.crontab import cautions
from cronce.config.crontab.document import Document
from cronce.config.crontab.lines import Assignment, BadLine, Comment, Entry, parse_line
from cronce.config.crontab.names import Names
from cronce.config.crontab.secrets import holds_secret
from cronce.config.problems import InvalidConfig, Place, Problem
from cronce.config.tree import check_size
from cronce.errors import UsageError
from cronce.reading import MIB, Limits, Source, TooLarge, Undecodable, read_text
from cronce.schedule.fields import ScheduleError
from cronce.schedule.zones import load_zone, zone_name

_LIMITS = Limits(size=4 * MIB, lines=50_000)
_SPOOL = re.compile(r"/var/(?:spool/cron(?:/crontabs|/tabs)?|cron/tabs)/(\w[\w.-]*)")
_LONGEST_RANDOM_DELAY = 24 * 60


@dataclass(frozen=True)
class Imported:
    yaml: str
    warnings: list[Problem]
    general_warnings: tuple[str, ...]
    """About what no line shows."""


def import_crontab(
    source: Source, name: str, *, system: bool = False, timezone: str | None = None
) -> Imported:
    """`name` is the path as given, or "-". Raises `UsageError` for a bad zone or an oversized file."""
    if timezone is not None:
        try:
            timezone = zone_name(timezone)
        except ScheduleError as error:
            raise UsageError(f"--timezone {timezone!r}: {error}") from None
    shown = "standard input" if name == "-" else name
    try:
        # A stray byte spoils only its line.
        text = read_text(source, _LIMITS, "surrogateescape")
    except TooLarge as error:
        raise UsageError(f"{shown} {error}; if it is a crontab, import it in parts") from None
    except Undecodable:
        raise UsageError(f"{shown} starts like UTF-16 but is not; save it as UTF-8") from None
    lines = io.StringIO(text, newline="").readlines()
    imported = _Converter(name, system, timezone).convert(lines)
    try:
        check_size(imported.yaml, name)
    except InvalidConfig:
        raise UsageError(f"{shown} sets too many variables for so many jobs; import it in parts") from None
    return imported


class _Converter:
    def __init__(self, name: str, system: bool, timezone: str | None) -> None:
        path = PurePath(os.path.abspath(name) if name != "-" else name)
        self._name = name
        self._system = system or path.parts[-2:] == ("etc", "crontab") or path.parent.name == "cron.d"
        self._timezone = timezone
        self._zone_is_known = timezone is not None
        self._shared = {"timezone": timezone or "UTC", "cwd": "~"}
        if spool := _SPOOL.fullmatch(str(path)):
            self._shared["user"] = spool[1]
        self._document = Document("standard input" if name == "-" else name)
        self._names = Names()
        self._first_lines: dict[Entry, int] = {}
        self._warnings: list[Problem] = []
        self._said: set[str] = set()
        self._line = 0

    def convert(self, lines: list[str]) -> Imported:
        for number, line in enumerate(lines, 1):
            self._line = number
            self._read(line.rstrip("\r\n"), ended=line.endswith(("\r", "\n")))
            if "\r" in line:
                self._warn_once(
                    "lines end in a carriage return, which cron passes on to the jobs; it is dropped"
                )
        if not self._first_lines:
            self._warnings.append(Problem(Place(self._name, 1), "no job was found; is this the right file?"))
        general = cautions.ABOUT_EVERY_CRONTAB if self._first_lines else ()
        return Imported(self._document.finish(), self._warnings, general)

    def _warn(self, message: str, job: str | None = None) -> None:
        self._warnings.append(Problem(Place(self._name, self._line), message, job))

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._warn(message)

    def _read(self, text: str, ended: bool) -> None:
        try:
            line = parse_line(text, self._system)
        except BadLine as bad:
            return self._leave_out(text, str(bad))
        if isinstance(line, Comment):
            self._document.add_comment(line.text)
            self._check_comment(text)
        elif isinstance(line, Assignment):
            self._assign(line, text)
        else:
            job = self._add_job(line)
            if not ended:
                self._warn("the line has no line break, so cron may never have run it; here it runs", job)

    def _leave_out(self, text: str, why: str) -> None:
        self._warn(f"not imported: {why}")
        self._document.add_unused(text, f"Line {self._line} was not imported: {why}")
        self._check_comment(text)

    def _check_comment(self, text: str) -> None:
        if holds_secret(text):
            self._warn("the line is kept as a comment, and seems to hold a secret; remove that from the YAML")

    def _assign(self, assignment: Assignment, text: str) -> None:
        name, value = assignment.name, assignment.value
        if name == "LOGNAME":
            return self._leave_out(
                text, "cron does not let a crontab set LOGNAME; if jobs need it, use `env`"
            )
        for message in cautions.about_assignment(assignment):
            self._warn(message)
        if name == "SHELL":
            self._shared["shell"] = value or "/bin/sh"
        elif name == "CRON_TZ":
            self._set_zone(value.removeprefix(":"))
        elif name == "RANDOM_DELAY":
            self._set_jitter(value)
        self._document.add_assignment(assignment, text)

    def _set_zone(self, zone: str) -> None:
        fallback = self._timezone or "UTC"
        self._shared["timezone"], self._zone_is_known = fallback, self._timezone is not None
        if not zone:
            return
        try:
            load_zone(zone)
        except ScheduleError as error:
            return self._warn(f"CRON_TZ {zone[:80]!r}: {error} The lines below are read in {fallback}.")
        self._shared["timezone"], self._zone_is_known = zone, True
        self._warn_once(
            "CRON_TZ became `timezone`, as cronie reads it; Debian's cron ignores it, so check the times"
        )

    def _set_jitter(self, minutes: str) -> None:
        if re.fullmatch("[0-9]{1,4}", minutes) and int(minutes) <= _LONGEST_RANDOM_DELAY:
            self._shared["jitter"] = f"{int(minutes)}m"
            self._warn_once("RANDOM_DELAY became `jitter`, as cronie reads it; Debian's cron ignores it")
        else:
            self._warn(
                f"RANDOM_DELAY is not 0 to {_LONGEST_RANDOM_DELAY} minutes, so it is ignored; use `jitter`"
            )

    def _add_job(self, entry: Entry) -> str:
        job = self._names.take(entry.command)
        own = {"schedule": entry.schedule, "user": entry.user, "command": entry.command, "stdin": entry.stdin}
        self._document.add_job(job, self._line, dict(self._shared), {k: v for k, v in own.items() if v})
        if not self._zone_is_known:
            self._warn_once(
                "times are read as UTC, but cron used its machine's zone; if that differs, pass --timezone"
            )
        if entry.user or "user" in self._shared:
            self._warn_once(
                "only a node that runs as root can switch to another `user`; else remove that key"
            )
        for message in cautions.about_entry(entry):
            self._warn(message, job)
        if (first := self._first_lines.setdefault(entry, self._line)) != self._line:
            self._warn(f"it repeats line {first}, and both will run; remove one if that is a slip", job)
        return job
