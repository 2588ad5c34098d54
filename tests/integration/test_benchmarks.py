from benchmarks.contenders import FLOOR, Cronce
from benchmarks.plan import PRESETS
from benchmarks.starts import Start, tally
from benchmarks.trials import Bench


def test_the_benchmarks_see_every_run_of_a_queue_and_of_a_burst():
    bench = Bench(PRESETS["smoke"])
    for trial in (bench.queue(Cronce(nodes=1), 50), bench.bursts(FLOOR, 20, count=1)):
        assert (trial["doubled"], trial["missing"]) == (0, 0)


def test_the_tally_counts_doubled_and_missing_runs():
    starts = [Start("a", 10, 10.1), Start("a", 10, 10.2), Start("a", 20, 20.1)]
    assert tally(starts, expected=4) == {"doubled": 1, "missing": 2}
