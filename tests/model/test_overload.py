"""When jobs form a line, and their order in it. It is now 100, and a turn takes 2 s."""

import pytest

from cronce.model.lock import DueLock, Status
from cronce.model.overload import CROWD, Standing, Strain, form_line
from cronce.schedule.catchup import SlotRules
from cronce.schedule.slots import Schedule


def jobs(count, prefix="job"):
    return [f"{prefix}-{number}" for number in range(count)]


def standing(job, slot, *, since=None, status=Status.IDLE, paused=False, rank=0, **more):
    can_run, runs_it = more.pop("can_run", True), more.pop("runs_it", False)
    lock = DueLock(
        job, "new", 1, status, paused, slot, slot if since is None else since, more.pop("free_at", 0)
    )
    return Standing(lock, SlotRules(Schedule(every=1), **more), rank, can_run, runs_it)


def names(locks):
    return [lock.job for lock in locks]


def line(*standings):
    return form_line(standings, 2, 100)


@pytest.mark.parametrize(
    ("findings", "since"),
    [
        ([(jobs(CROWD), 10)], None),
        ([(jobs(CROWD + 1), 10)], 10),
        ([(jobs(CROWD), 10), (jobs(CROWD), 11)], None),
        ([(jobs(CROWD), 10), (["another"], 11)], 11),
        ([(jobs(CROWD), 10), (["another"], 13)], None),
    ],
)
def test_a_line_forms_when_a_crowd_of_different_jobs_is_late_together(findings, since):
    strain = Strain()
    for late, now in findings:
        strain = strain.finding_late(late, now)
    assert strain.since == since


def test_only_a_line_that_lasts_is_an_overload_and_it_ends_after_a_calm():
    brief = Strain().felt(10).felt(11)
    lasting = brief.felt(13)
    assert (brief.is_overload, lasting.is_overload) == (False, True)
    assert (lasting.eased(17), lasting.eased(19)) == (lasting, Strain())


def test_the_longest_waiting_go_first_even_if_their_misses_are_in_history():
    found = line(standing("new", 99), standing("old", 95), standing("recorded", 100, since=90))
    assert names(found.to_start) == ["recorded", "old", "new"]
    assert found.long_waits == 2


def test_a_job_with_a_backlog_goes_to_the_end_once_it_has_run():
    found = line(standing("backlog", 10, free_at=99.5), standing("other", 98))
    assert (names(found.to_start), found.long_waits) == (["other", "backlog"], 1)


def test_a_line_that_mongodb_held_up_is_not_yet_an_overload():
    assert not Strain().felt(10).felt(40).is_overload
    assert Strain().felt(10).felt(13).felt(40).is_overload


def test_another_nodes_job_is_left_to_it_for_a_turn_and_then_goes_by_its_age():
    found = line(
        standing("ours", 97),
        standing("theirs", 99, rank=1),
        standing("theirs, long", 94, rank=1),
        standing("theirs, a while", 96, rank=1),
    )
    assert names(found.to_start) == ["theirs, long", "ours", "theirs, a while"]


def test_a_node_helps_another_from_the_far_end_of_its_share():
    own, other = (line(*(standing(job, 90, rank=rank) for job in "abc")) for rank in (0, 1))
    assert (names(own.to_start), names(other.to_start)) == (list("abc"), list("cba"))


@pytest.mark.parametrize(
    ("slot", "fields", "lists"),
    [
        (99, {}, {"to_start"}),
        (99, {"delay": 2}, set()),
        (80, {}, {"to_start", "to_record"}),
        (99, {"paused": True}, {"to_record"}),
        (90, {"free_at": 110}, {"to_record"}),
        (99, {"can_run": False}, {"to_record"}),
        (99, {"status": Status.RUNNING}, set()),
        (99, {"status": Status.RUNNING, "runs_it": True, "rank": 2}, {"busy"}),
        (99, {"status": Status.RUNNING, "overlap": "replace"}, {"busy"}),
        (99, {"status": Status.WAITING}, {"busy"}),
        (99, {"status": Status.WAITING, "rank": 1}, set()),
    ],
)
def test_what_a_node_does_about_a_job_in_line(slot, fields, lists):
    found = line(standing("job", slot, **fields))
    assert {name for name in ("busy", "to_start", "to_record") if getattr(found, name)} == lists
