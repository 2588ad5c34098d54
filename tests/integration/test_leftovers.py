"""Once a run has ended, nothing that it started goes on."""

import time

import psutil
import pytest

from tests.support.processes import Family, is_alive
from tests.support.supervised import Supervised, printed
from tests.support.waiting import wait_for

LOOP = "while :; do echo >> $CRONCE_JOB; sleep 0.02; done"
COMMANDS = {
    "timeout": f"timeout 600 sh -c '{LOOP}'; true",
    "job-control": f"exec bash -c 'set -m; ({LOOP}) & wait'",
    "stubborn-orphan": f"(timeout 600 sh -c 'trap \"\" TERM; {LOOP}' &); sleep 600",
    "no-environment": f"env -i PATH=$PATH CRONCE_JOB=$CRONCE_JOB timeout 600 sh -c '{LOOP}' >&- 2>&-; true",
}
PLAIN = ["own_group", "thread"]
CAN_BE_ENDED = ["to_thread", "own_pool", "task", "shield", "child", "stubborn_grandchild", "process", "timer"]
CAN_BE_ENDED += ["slow_to_start"]
END_WITH_THE_WORKER = ["anyio_thread", "daemon_thread", "orphan", "process_pool"]
LEAVE_WORK = ["returns_before_its_thread", "returns_before_its_pool", "gives_up_on_its_thread"]
OTHERS = ["fails_before_its_task", "uses_a_library", "decorated_leaves_a_task", "decorated_nap", "neighbour"]
FUNCTIONS = [*PLAIN, *CAN_BE_ENDED, *END_WITH_THE_WORKER, *LEAVE_WORK, *OTHERS]
JOBS = {name: {"command": line} for name, line in COMMANDS.items()}
JOBS |= {name: {"call": f"escapes:{name}"} for name in FUNCTIONS}


@pytest.fixture
def family(monkeypatch):
    family = Family()
    for name, value in family.env.items():
        monkeypatch.setenv(name, value)
    yield family
    family.kill()


@pytest.fixture
def here(tmp_path, family):
    with Supervised(tmp_path, {name: keys | {"kill_grace": "1s"} for name, keys in JOBS.items()}) as here:
        yield here


def start_beating(here, folder, names):
    runs = dict(zip(names, here.start_together(*names), strict=True))
    wait_for(lambda: all((folder / name).exists() for name in names))
    return runs


def still_beating(folder, runs):
    """Those whose file grows after their run has ended."""
    sizes, waiting = {}, dict(runs)

    def all_have_ended():
        for name in [name for name, run in waiting.items() if run.ended]:
            sizes[name] = (folder / name).stat().st_size
            del waiting[name]
        return not waiting

    wait_for(all_have_ended, interval=0.005)
    time.sleep(0.2)  # Ten beats.
    return [name for name in runs if (folder / name).stat().st_size != sizes[name]]


@pytest.mark.parametrize("cause", ["a cancel", "the deadline", "the supervisor's death"])
def test_all_that_a_run_started_has_ended_when_it_is_stopped(here, tmp_path, cause):
    runs = start_beating(here, tmp_path, [*COMMANDS, *PLAIN, *CAN_BE_ENDED, *END_WITH_THE_WORKER])
    if cause == "a cancel":
        for run in runs.values():
            here.cancel(run)
    elif cause == "the deadline":
        here.set_deadline(0)
    else:
        here.process.kill()
    assert still_beating(tmp_path, runs) == []
    assert {run.wait().state for run in runs.values()} == {"cancelled" if cause == "a cancel" else "lost"}


def test_a_stopped_coroutine_s_work_ends_while_the_call_beside_it_goes_on(here, tmp_path):
    runs = start_beating(here, tmp_path, ["neighbour", *CAN_BE_ENDED])
    neighbour = runs.pop("neighbour")
    for run in runs.values():
        here.cancel(run)
    assert still_beating(tmp_path, runs) == []
    (tmp_path / "gate").touch()
    assert neighbour.wait().state == "succeeded"


@pytest.mark.parametrize("name", END_WITH_THE_WORKER)
def test_work_that_only_ends_with_its_worker_holds_its_run_until_the_neighbour_is_done(here, tmp_path, name):
    for pool in ("anyio_thread", "process_pool"):
        here.run(pool, payload='"warm up"')
    runs = start_beating(here, tmp_path, ["neighbour", name])
    neighbour = runs.pop("neighbour")
    here.cancel(runs[name])
    wait_for(lambda: "once the other calls" in here.outputs.get(runs[name].id, "") or runs[name].ended)
    assert not runs[name].ended
    (tmp_path / "gate").touch()
    assert still_beating(tmp_path, runs) == []
    assert (neighbour.wait().state, runs[name].wait().state) == ("succeeded", "cancelled")


def test_what_calls_share_holds_no_run_up_and_ends_with_the_worker(here, tmp_path):
    here.run("process_pool", payload='"warm up"')
    runs = start_beating(here, tmp_path, ["neighbour", "uses_a_library"])
    neighbour = runs.pop("neighbour")
    here.cancel(runs["uses_a_library"])
    assert still_beating(tmp_path, runs) == []
    assert still_beating(tmp_path, {"pool": runs["uses_a_library"]}) == ["pool"]
    (tmp_path / "gate").touch()
    assert neighbour.wait().state == "succeeded"
    wait_for(lambda: still_beating(tmp_path, {"pool": neighbour}) == [])


def test_a_decorated_coroutine_s_task_does_not_wake_up_in_another_job_s_run(here, tmp_path):
    here.printed("decorated_leaves_a_task")
    beats = (tmp_path / "decorated_leaves_a_task").read_text()
    here.printed("decorated_nap")
    assert (tmp_path / "decorated_leaves_a_task").read_text() == beats


@pytest.mark.parametrize(("seconds", "killed"), [(0.5, False), (600, True)])
def test_a_function_that_returns_early_waits_for_its_threads_for_the_grace(here, tmp_path, seconds, killed):
    runs = dict(zip(LEAVE_WORK, here.start_together(*LEAVE_WORK, payload=str(seconds)), strict=True))
    assert still_beating(tmp_path, runs) == []
    for outcome in (run.wait() for run in runs.values()):
        assert (outcome.state, "left running" in printed(outcome)) == ("succeeded", killed)
        assert outcome.ended - outcome.started >= 0.5


def test_a_coroutine_that_fails_alone_takes_its_tasks_with_it(here, tmp_path):
    assert still_beating(tmp_path, start_beating(here, tmp_path, ["fails_before_its_task"])) == []


def test_a_group_left_by_a_command_that_succeeds_is_killed_but_setsid_gets_away(tmp_path, family):
    line = "timeout 600 sleep 600 & echo $!; setsid sleep 600 & echo $!"
    with Supervised(tmp_path, {"job": {"command": line}}) as here:
        wrapped, detached = map(int, here.printed("job").split())
        assert not is_alive(wrapped)
        here.process.kill()
    assert is_alive(detached)


def test_a_supervisor_that_dies_in_the_middle_of_a_burst_leaves_nothing(tmp_path, family):
    with Supervised(tmp_path, {"job": {"command": "timeout 600 sleep 600; true"}}) as here:
        supervisor, runs = here.process, here.start_together(*["job"] * 200)
        wait_for(lambda: len(supervisor.children()) > 5, interval=0)
        supervisor.kill()
        assert {run.wait().state for run in runs} == {"lost"}
        assert [each for each in family.living() if each != here.process and each != psutil.Process()] == []
