"""Each excuse covers what it should, and no more. The lease is 5 s, and the night lasts 100 s."""

from dataclasses import replace

import pytest

from tests.chaos import progress
from tests.chaos.evidence import Ailment, Edit, Evidence, Harm, Hold, Receipt
from tests.chaos.made_up import fair_conditions, record, span

ALL_SLOTS = set(range(5, 100, 5))


def night(jobs=None, spans=()):
    return Evidence(jobs or {"tick": {"every": 5}}, list(spans), [], 0, 100, fair_conditions(102))


def excused(evidence):
    """The slots of `tick` that it need not run. It runs none, so each of the others is a violation."""
    verdicts = [each for each in progress.slots(evidence) if each.what.startswith("tick")]
    assert all(each.owed == bool(each.idle) for each in verdicts)
    return sorted(ALL_SLOTS - {each.due for each in verdicts if each.idle})


def left_waiting(evidence):
    return {each.what: each.idle for each in progress.tasks(evidence) if each.idle}


def test_on_a_fair_night_every_slot_is_owed():
    assert excused(night()) == []


@pytest.mark.parametrize("state", ["missed", "skipped", "lost", "failed", "cancelled"])
def test_what_history_calls_a_slot_excuses_nothing(state):
    evidence = night()
    evidence.history = [record(f"t{slot}", "tick", slot, "slot", state=state) for slot in ALL_SLOTS]
    assert excused(evidence) == []


def test_one_missed_slot_is_found_among_punctual_ones():
    evidence = night(spans=[span(f"t{slot}", "tick", slot, slot) for slot in ALL_SLOTS - {50}])
    assert [each.due for each in progress.slots(evidence) if each.idle] == [50]


@pytest.mark.parametrize(("keys", "first"), [({}, 35), ({"drift_guard": "6s"}, 40)])
def test_a_job_that_runs_or_is_guarded_need_not_start(keys, first):
    evidence = night({"tick": {"every": 5, **keys}}, [replace(span("t", "tick", 5, 5), last_alive=29)])
    assert min(each.due for each in progress.slots(evidence) if each.idle) == first


@pytest.mark.parametrize(
    ("change", "slots"),
    [
        (lambda write: None if 21 < write.sent < 30 else write, [20, 25, 30, 35]),
        (lambda write: write._replace(primary="q") if write.sent > 21 else write, [20, 25, 30]),
    ],
    ids=["an outage", "an election"],
)
def test_mongodb_excuses_all_jobs(change, slots):
    evidence = night()
    evidence.conditions.writes = list(filter(None, map(change, evidence.conditions.writes)))
    assert excused(evidence) == slots


@pytest.mark.parametrize(("share", "slots"), [(0.4, []), (0.6, [20, 25, 30])])
def test_a_starved_host_excuses_all_jobs(share, slots):
    evidence = night()
    evidence.conditions.cpu_waits[1] = [(time, share * time) for time in range(21, 30)]
    assert excused(evidence) == slots


@pytest.mark.parametrize(("harm", "last"), [(Harm.KILLED, 45), (Harm.UNFIT, 50)])
def test_struck_nodes_excuse_all_jobs_only_while_none_is_well(harm, last):
    evidence = night()
    evidence.conditions.ailments.append(Ailment("a", Harm.HAMPERED, 10, 90))
    assert excused(evidence) == []
    evidence.conditions.ailments.append(Ailment("b", harm, 31, 40))
    assert excused(evidence) == list(range(30, last + 1, 5))


@pytest.mark.parametrize(
    ("harm", "holder", "slots"),
    [
        (Harm.KILLED, "a", [20, 25]),
        (Harm.UNFIT, "a", [20, 25]),
        (Harm.SILENCED, "a", [20, 25, 30]),
        (Harm.HAMPERED, "a", [20, 25, 30, 35, 40, 45]),
        (Harm.HAMPERED, "b", []),
    ],
)
@pytest.mark.parametrize("held", ["tick", "sharer"])
def test_a_struck_node_may_keep_what_it_holds_for_the_documented_time(harm, holder, slots, held):
    evidence = night({"tick": {"every": 5, "lock": "x"}, "sharer": {"lock": "x"}})
    evidence.conditions.ailments.append(Ailment("a", harm, 22, 40))
    evidence.conditions.holds.append(Hold(held, holder, 0, 100))
    assert excused(evidence) == slots


def test_each_other_struck_node_may_waste_a_turn_at_recovery():
    evidence = night()
    evidence.conditions.nodes.append("c")
    evidence.conditions.ailments += [Ailment("a", Harm.SILENCED, 25, 60), Ailment("b", Harm.HAMPERED, 0, 60)]
    evidence.conditions.holds.append(Hold("tick", "a", 0, 100))
    assert excused(evidence) == [25, 30, 35]


def test_a_run_that_a_fault_cut_short_counts_as_held():
    evidence = night()
    evidence.conditions.ailments.append(Ailment("a", Harm.KILLED, 19, 20))
    evidence.history = [record(f"t{slot}", "tick", slot, "slot", state="lost") for slot in (20, 50)]
    assert excused(evidence) == [20]


@pytest.mark.parametrize(
    ("job", "struck", "slots"), [("other", 0, []), ("tick", 0, [20, 25]), ("tick", 22, [20, 25, 30, 35])]
)
def test_an_edit_excuses_its_job_until_every_node_can_have_loaded_it(job, struck, slots):
    evidence = night()
    evidence.conditions.edits.append(Edit(21, frozenset([job])))
    evidence.conditions.ailments.append(Ailment("a", Harm.SILENCED, struck, struck + 5))
    assert excused(evidence) == slots


def messages(starts, group=None, **keys):
    """All were sent at 10 s, and each lasts a second."""
    payloads = [{"key": f"k{n}", "group": group} for n in range(len(starts))]
    spans = [span(p["key"], "q", 10, at, payload=p) for p, at in zip(payloads, starts, strict=True) if at]
    evidence = night({"q": keys}, spans)
    evidence.acknowledged = {("q", each["key"]): Receipt(each["key"], 10, group) for each in payloads}
    return evidence


@pytest.mark.parametrize(("write", "slots", "tasks"), [(0.05, 15, 2), (0.11, 10, 1), (0.4, 0, 0)])
def test_patience_stretches_with_the_time_that_a_write_takes(write, slots, tasks):
    evidence = messages([18, 25])
    evidence.jobs["tick"] = {"every": 5}
    evidence.spans += [span(f"t{slot}", "tick", slot, slot) for slot in range(0, 101, 20)]
    writes = evidence.conditions.writes
    writes[:] = [each._replace(sent=each.acknowledged - write) for each in writes]
    assert sum(bool(each.idle) for each in progress.slots(evidence)) == slots
    assert len(left_waiting(evidence)) == tasks


def test_a_message_does_not_wait_for_others():
    assert left_waiting(messages([10, 14, 18, None])) == {"q k2": (10, 18), "q k3": (10, 100)}


@pytest.mark.parametrize("line", [{"group": "g"}, {"max_parallel": 1}])
def test_a_message_may_wait_in_a_line_that_moves(line):
    assert left_waiting(messages([10, 14, 18, 30], **line)) == {"q k3": (19, 30)}


def test_a_message_whose_node_was_lost_starts_again_in_time():
    evidence = messages([10])
    first = evidence.spans[0] = replace(evidence.spans[0], ended=None)
    evidence.conditions.ailments.append(Ailment("a", Harm.SILENCED, 11, 50))
    evidence.conditions.holds.append(Hold("q", "a", 10, 50))
    assert left_waiting(evidence) == {"q k0": (18, 100)}
    evidence.spans.append(replace(first, time=22, last_alive=23, ended=23))
    assert left_waiting(evidence) == {}


def test_items_and_followers_are_owed_progress_too():
    jobs = {"spread": {}, "summary": {"after": "spread", "same_node": True}}
    items = [span(f"s-{n}", "spread", 10, at, shard=n) for n, at in enumerate([10, 20])]
    evidence = night(jobs, [*items, span("f", "summary", 10, 40, parent={"run_id": "s"})])
    evidence.history = [record("s", "spread", 10, "slot")]
    assert left_waiting(evidence) == {"spread s 1": (10, 20), "summary s": (21, 40)}
    evidence.conditions.ailments.append(Ailment("a", Harm.HAMPERED, 21, 30))
    assert left_waiting(evidence) == {"spread s 1": (10, 20)}
