from datetime import UTC, datetime

import pytest

from cronce.model.trail import LONGEST_NAME, Action, Actor, Defined, Entry, Via, change_to, of_definitions
from tests.model.builders import lock

AT = datetime(2027, 3, 1, tzinfo=UTC)


def entry(action, job=None):
    return Entry("id", AT, Actor("a", Via.NODE), action, job)


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("Zoë 山田", "Zoë 山田"),
        ("علی\u200cپور", "علی\u200cپور"),
        ("क्\u200dष", "क्\u200dष"),
        ("$where", "$where"),
        ("a\nb\r\x1b[2J", r"a\nb\r\x1b[2J"),
        ("a\0b\udc80", r"a\x00b\udc80"),
        ("a\u2028b\u202e", r"a\u2028b\u202e"),
        (" ", "somebody"),
        ("x" * 10_000, "x" * (LONGEST_NAME - 1) + "…"),
        ("\0" * 100, (r"\x00" * 100)[: LONGEST_NAME - 1] + "…"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_name_is_one_bounded_line_however_often_it_is_read(sent, kept):
    assert Actor(sent, Via.HTTP).who == Actor(kept, Via.HTTP).who == kept


@pytest.mark.parametrize(
    ("actor", "words"),
    [
        (Actor("ann@db1", Via.CLI), "ann@db1"),
        (Actor("ann", Via.DASHBOARD, "10.0.0.7"), "ann over HTTP (10.0.0.7)"),
        (Actor("", Via.HTTP), "somebody over HTTP (unknown)"),
    ],
)
def test_the_words_after_paused_by(actor, words):
    assert actor.in_words == words


@pytest.mark.parametrize(
    ("current", "new", "change"), [("b", "c", "edit"), ("b", "a", "rollback"), ("a", "b", "edit")]
)
def test_only_a_return_to_an_older_definition_is_a_rollback(current, new, change):
    assert change_to(new, lock(definition=current, seen=("a", "b"))) == change


def test_the_definitions_of_many_jobs_are_counted_and_a_few_are_named():
    defined = [Defined(f"job-{n:02}", "hash", "edit" if n else "first") for n in reversed(range(30))]
    many, one = (of_definitions(entry(Action.DEFINE), some) for some in (defined, defined[:1]))
    names = [f"job-{n:02}" for n in range(10)]
    assert (many.job, many.details) == (None, {"jobs": 30, "first": 1, "edit": 29, "names": names})
    assert (one.job, one.details) == ("job-29", {"change": "edit", "definition": "hash", "jobs": 1})


def test_changes_to_schedules_are_kept_for_a_month_and_the_rest_for_a_year():
    days = {action: (entry(action).expires_at - AT).days for action in Action}
    assert days == dict.fromkeys(Action, 365) | {"schedule": 30, "unschedule": 30}
