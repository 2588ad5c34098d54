import math
from dataclasses import replace

import pytest

from benchmarks.contenders import FLOOR, Cronce
from benchmarks.plan import PRESETS
from benchmarks.scenarios import dashboard, pipelines
from benchmarks.starts import Start, tally
from benchmarks.trials import Bench


def test_the_benchmarks_see_every_run_of_a_queue_and_of_a_burst():
    bench = Bench(PRESETS["smoke"])
    for trial in (bench.queue(Cronce(nodes=1), 50), bench.bursts(FLOOR, 20, count=1)):
        assert (trial["doubled"], trial["missing"]) == (0, 0)


def test_the_tally_counts_doubled_and_missing_runs():
    starts = [Start("a", 10, 10.1), Start("a", 10, 10.2), Start("a", 20, 20.1)]
    assert tally(starts, expected=4) == {"doubled": 1, "missing": 2}


def test_the_benchmarks_see_every_step_of_a_pipeline():
    bench = Bench(replace(PRESETS["smoke"], pipelines=2))
    for trial in pipelines.step_waits(bench, Cronce(nodes=1)).values():
        assert (trial["doubled"], trial["missing"]) == (0, 0)
        assert 0 < trial["p50_ms"] <= trial["max_ms"] < math.inf


@pytest.mark.slow
def test_the_benchmarks_get_an_answer_from_every_page_of_the_dashboard():
    findings = list(dashboard.dashboard(Bench(PRESETS["smoke"])))
    assert len(findings) == 15
    assert all(0 < finding.value < math.inf for finding in findings)


def test_a_join_waits_from_the_end_of_its_last_parent_and_for_ever_if_it_never_starts():
    times = {"root/a": 1, "right/a": 2, "left/a": 3, "join/a": 3.5, "root/b": 4, "left/b": 5, "right/b": 5}
    starts = [Start(what, 0, time) for what, time in times.items()]
    assert pipelines.waits_ms(starts, pipelines.DIAMOND, rounds=2) == [500, math.inf]
