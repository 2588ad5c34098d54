"""Help with text that the YAML parser refuses. No line is ever shown, since it may hold a secret."""

import re
from collections.abc import Iterable, Iterator

import yaml

from cronce.config.problems import Place, Problem

NO_BREAK_SPACES = "there are no-break spaces, as in text from a web page; retype them as plain ones"
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_HEADING = re.compile(r"( *)([^\s#][^:]*):(?:\s|$)")
_BARE_SCHEDULE = re.compile(
    r"(?P<lead>^ *- +|\b(?:schedule|cron): +(?:\[ *)?|(?<=[\"'A-Za-z*]), +)"
    r"(?P<value>@(?i:every [0-9a-z]+|[a-z]+)(?= *(?:[,\]}#\r]|$))"
    r"|\*(?:/[0-9]+)?(?:,[0-9]+)*(?: +[\w*?/-][\w*?/#-]*(?:,[\w*?/#-]+)*){1,6})"
)
_SCHEDULE_KEY = re.compile(r"\b(?:schedule|cron):")


def _jobs_by_line(lines: Iterable[str]) -> Iterator[str | None]:
    """Judged by indentation alone."""
    in_jobs, job, job_indent = False, None, 0
    for line in lines:
        if heading := _HEADING.match(line):
            indent, key = len(heading[1]), heading[2].strip("\"' ")
            if not indent:
                in_jobs, job, job_indent = key == "jobs", None, 0
            elif in_jobs and job_indent in (0, indent):
                job, job_indent = key, indent
        yield job


def problem_at(text: str, place: Place, message: str) -> Problem:
    *_, job = _jobs_by_line(text.split("\n", place.line)[: place.line])
    return Problem(place, message, job)


def quote_schedules(text: str, name: str) -> tuple[str, list[Problem]]:
    """Mend the commonest slip, so that the mistakes behind it can be reported too."""
    lines, problems, in_schedule = text.split("\n"), [], False
    for index, (line, job) in enumerate(zip(lines, _jobs_by_line(lines), strict=True)):
        if line.lstrip()[:1] in ("", "#"):
            continue
        if _HEADING.match(line):
            in_schedule = bool(_SCHEDULE_KEY.search(line))
        if in_schedule:
            for found in _BARE_SCHEDULE.finditer(line):
                value = found["value"]
                message = f'YAML gives {value[0]} a meaning of its own, so {value} needs quotes: "{value}"'
                problems.append(Problem(Place(name, index + 1), message, job))
            lines[index] = _BARE_SCHEDULE.sub(r'\g<lead>"\g<value>"', line)
    return "\n".join(lines), problems


def syntax_problem(error: yaml.YAMLError, text: str, name: str) -> Problem:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = _CONTROL.search(text)
        line = text.count("\n", 0, found.start()) + 1 if found else 1
        return Problem(Place(name, line), "it holds a control character; save the file as plain UTF-8")
    mark = error.problem_mark
    if error.context_mark and re.search("quoted scalar|simple key", error.context or ""):
        mark = error.context_mark
    line_text = "".join(text.split("\n")[mark.line : mark.line + 1])
    if "\t" in line_text[: mark.column + 1]:
        fix = "indent with spaces, not tabs"
    elif "\xa0" in "".join(text.split("\n")[max(0, mark.line - 1) : mark.line + 1]):
        fix = NO_BREAK_SPACES
    elif line_text.lstrip().startswith("```"):
        fix = "remove the ``` lines, which are Markdown's"
    elif "escape" in (error.problem or ""):
        fix = "use single quotes around text with backslashes"
    elif re.match(r"[*0-9]\S*(\s+\S+){5}|@[A-Za-z]+\s+\S", line_text):
        fix = "to convert a crontab, use `cronce import`"
    else:
        fix = "check the indentation, and quote values that hold ': ' or start with one of * @ % { [ `"
    message = f"not valid YAML at column {mark.column + 1}: {error.problem}; {fix}"
    return problem_at(text, Place(name, mark.line + 1), message)
