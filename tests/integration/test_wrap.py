"""`python.wrap`, and workers that exit properly."""

import pytest

from tests.support.supervised import Supervised, printed
from tests.support.waiting import wait_for

JOBS = {
    name: {"call": f"wraps:{name}"} for name in ("reads", "reads_async", "raises", "raises_async", "skips")
}
JOBS["other"] = JOBS["reads_async"] | {"for_each": {"call": "wraps:lists"}}


@pytest.mark.parametrize("wrap", ["plain", "awaited"])
def test_it_is_around_every_call_and_cannot_swallow_a_failure(tmp_path, wrap):
    with Supervised(tmp_path, JOBS, wrap=f"wraps:{wrap}") as supervised:
        names = ("reads", "reads_async", "other", "reads")
        runs = supervised.start_together(*names)
        assert [printed(run.wait()) for run in runs] == [f"{name} ran\nleft\n" for name in names]
        assert supervised.list_items("other").result == '["other"]'
        assert supervised.run("skips").state == "skipped"
        for job in ("raises", "raises_async"):
            outcome = supervised.run(job)
            assert (outcome.state, outcome.reason) == ("failed", "ValueError: 7")
            assert printed(outcome).startswith("saw ValueError\nleft\nTraceback")


@pytest.mark.parametrize(
    ("wrap", "reason"),
    [("wraps:undecorated", "must return a context manager"), ("wraps:absent", "no attribute 'absent'")],
)
def test_a_wrong_one_fails_the_call_and_says_why(tmp_path, wrap, reason):
    with Supervised(tmp_path, JOBS, wrap=wrap) as supervised:
        assert reason in supervised.run("reads").reason


@pytest.mark.parametrize("cause", ["reload", "shutdown", "leftover"])
def test_a_worker_gets_the_time_to_send_what_it_holds(tmp_path, cause):
    arguments = {"seconds": 2.5 if cause == "reload" else 0.6, "leaves_a_process": cause == "leftover"}
    with Supervised(tmp_path, {"job": {"call": "wraps:flushes_slowly", "args": arguments}}) as supervised:
        assert supervised.printed("job") == ""
        assert (tmp_path / "flushed").exists() == (cause == "leftover")
        if cause == "reload":
            supervised.reload(tmp_path)
            wait_for((tmp_path / "flushed").exists, 20)
    assert (tmp_path / "flushed").exists()


def test_a_slow_flush_is_no_timeout(tmp_path):
    job = {"call": "wraps:flushes_slowly", "args": {"seconds": 1.5}, "worker": "fresh", "timeout": "1s"}
    with Supervised(tmp_path, {"job": job}) as supervised:
        assert supervised.run("job").state == "succeeded"


def test_a_thread_that_works_on_is_no_flush(tmp_path):
    job = {"call": "wraps:leaves_a_thread", "timeout": "1s", "kill_grace": "20s"}
    with Supervised(tmp_path, {"job": job}) as supervised:
        assert supervised.run("job").state == "timed_out"


@pytest.mark.parametrize("wrap", ["plain", "awaited"])
def test_it_is_told_of_a_timeout_after_the_call_has_cleaned_up(tmp_path, wrap):
    job = {"call": "wraps:waits", "worker": "fresh", "timeout": "300ms"}
    with Supervised(tmp_path, {"job": job}, wrap=f"wraps:{wrap}") as supervised:
        outcome = supervised.run("job")
        assert (outcome.state, printed(outcome)) == ("timed_out", "cleaned up\nsaw SystemExit\nleft\n")
