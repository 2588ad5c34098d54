"""The commands that need no MongoDB, and what the others do without one."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

from cronce import __version__
from tests.support.cluster import CRONCE, ROOT, plain_environment
from tests.support.processes import is_alive
from tests.support.waiting import wait_for

JOBS = f"""
python:
  path: {ROOT}/tests/data/code
jobs:
  backup:
    schedule: "30 2 * * *"
    timezone: Europe/Berlin
    command: echo "$CRONCE_SLOT $CRONCE_PAYLOAD"
  broken: {{call: "sample_jobs:fail"}}
  slow: {{command: sleep 600, timeout: 200ms}}
  endless: {{command: echo $$; sleep 600}}
  chatty: {{command: seq 500000}}
  each: {{for_each: {{command: seq 3}}, command: test $CRONCE_ITEM != 2}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def jobs(folder):
    (folder / "cronce.yaml").write_text(JOBS)


def cronce(*args, status=0, input="", **env):
    result = subprocess.run(
        [*CRONCE, *args], env=plain_environment() | env, input=input, capture_output=True, text=True
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def test_the_version_and_completion():
    assert cronce("--version").stdout == f"cronce {__version__}\n"
    typed = {"_CRONCE_COMPLETE": "complete_bash", "COMP_WORDS": "cronce sta", "COMP_CWORD": "1"}
    assert sorted(cronce(**typed).stdout.split()) == ["start", "status"]


def test_init_writes_a_configuration_that_works_and_never_overwrites_one(folder):
    cronce("init")
    assert cronce("validate").stdout == "cronce.yaml is valid: 2 jobs.\n"
    assert cronce("try", "hello").stdout.startswith("Hello from")
    (folder / "cronce.yaml").write_text("mine")
    assert "already exists" in cronce("init", status=2).stderr
    assert (folder / "cronce.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("given", "written"), [("config/", "config/cronce.yaml"), ("etc/jobs.yml", "etc/jobs.yml")]
)
def test_init_makes_the_folder_that_it_is_given(folder, given, written):
    cronce("init", "--config", given)
    assert (folder / written).is_file()


def test_validate_lists_every_mistake_with_its_line(folder):
    (folder / "cronce.yaml").write_text(
        "jobs:\n  a:\n    cron: '@daily'\n    timeout: soon\n    command: x\n"
    )
    result = cronce("validate", "--json", status=2)
    assert "cronce.yaml:3: job 'a': unknown key 'cron'. Did you mean 'schedule'?" in result.stderr
    report = json.loads(result.stdout)
    assert (report["valid"], [line[:13] for line in report["mistakes"]]) == (
        False,
        ["cronce.yaml:3", "cronce.yaml:4"],
    )


def test_next_shows_a_job_s_slots_across_a_change_of_the_clocks(jobs):
    asked = ("next", "backup", "--after", "2027-03-27", "--count", "3")
    assert json.loads(cronce(*asked, "--json").stdout) == [
        "2027-03-27T01:30:00Z",
        "2027-03-28T01:00:00Z",
        "2027-03-29T00:30:00Z",
    ]
    words, _, gap, _ = cronce(*asked).stdout.splitlines()
    assert words == "At 02:30 (Europe/Berlin)"
    assert "Sun 2027-03-28 03:00:00 CEST" in gap


def test_next_reads_an_expression_without_any_configuration():
    result = cronce(
        "next", "--cron", "0 0/3 6/1 * * ?", "--after", "2027-01-01T23:56:00Z", "-n", "2", "--json"
    )
    assert json.loads(result.stdout) == ["2027-01-01T23:57:00Z", "2027-01-02T06:00:00Z"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["next"], "name a job, or give --cron"),
        (["next", "bakup"], "Did you mean 'backup'?"),
        (["next", "--cron", "61 * * * *"], "the minute is '61'; use 0 to 59"),
        (["next", "--cron", "@daily", "--timezone", "Europe/Berln"], "Did you mean 'Europe/Berlin'?"),
        (["next", "backup", "--after", "noon"], "--after 'noon'"),
        (["try", "backup", "--payload", "{"], "--payload"),
        (["validate", "-c", "absent.yaml"], "absent.yaml"),
        (["import", "absent"], "cannot read absent"),
        (["pause"], "name one job, or pass --all"),
        (["status"], "no MongoDB URI is set"),
        (["start"], "nodes with private databases would each run every job"),
        (["start", "--shutdown-timeout", "long"], "--shutdown-timeout 'long'"),
        (["stauts"], "'status'"),
    ],
)
def test_bad_usage_exits_2_and_says_what_to_do(jobs, args, message):
    assert message in cronce(*args, status=2).stderr


def test_try_shows_the_output_and_exits_as_the_job_ended(jobs):
    result = cronce("try", "backup", "--slot", "2027-03-01T02:30:00Z", "--payload", "[1]")
    assert result.stdout == "2027-03-01T02:30:00Z [1]\n"
    assert result.stderr.startswith("backup succeeded after")
    assert "raise ValueError" in cronce("try", "broken", status=1).stdout
    assert "slow timed out" in cronce("try", "slow", status=1).stderr
    assert "each: 2 of 3 items succeeded" in cronce("try", "each", status=1).stderr


def test_try_shows_all_the_output_and_does_not_mind_a_reader_that_leaves(jobs):
    assert len(cronce("try", "chatty").stdout.split()) == 500_000
    line = f"{sys.executable} -m cronce try chatty | head -1"
    result = subprocess.run(line, shell=True, env=plain_environment(), capture_output=True, text=True)
    assert (result.stdout, result.stderr.count("\n")) == ("1\n", 1)


def test_ctrl_c_ends_try_and_its_job(jobs):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*CRONCE, "try", "endless"],
        env=plain_environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        job = int(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read().strip()) == (130, b"")
    wait_for(lambda: not is_alive(job))


def test_an_unreachable_mongodb_gets_one_line_within_seconds_and_no_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address, started = f"127.0.0.1:{closed.getsockname()[1]}", time.monotonic()
        result = cronce("status", status=1, CRONCE_MONGO_URI=f"mongodb://user:hunter2@{address}/cronce")
    assert time.monotonic() - started < 25
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"cronce: cannot reach MongoDB ({address}")
    assert "hunter2" not in line


@pytest.mark.parametrize(
    "uri",
    [
        "mongodb://user:hun/ter2@127.0.0.1:1/cronce",
        "mongodb://user:hun@ter2@127.0.0.1:1",
        "mongodb://user:hunter2@127.0.0.1:port",
        "user:hunter2@127.0.0.1:1",
    ],
)
def test_a_malformed_uri_is_refused_without_being_quoted(uri):
    message = cronce("status", "--mongo-uri", uri, status=2).stderr
    assert "the MongoDB URI is not valid" in message
    assert "ter2" not in message


def test_an_imported_crontab_behaves_as_under_cron(folder):
    home = folder / "home"
    home.mkdir()
    crontab = rf"""HOME={home}
0 1 * * * echo "[$GREETING]"; pwd
GREETING = "  hello $USER ${{X}} "
0 2 * * * printenv GREETING
0 3 * * * cat%first%100\% second
0 4 * * * date -u -d @0 +\%Y
SHELL=/bin/bash
CRON_TZ=Asia/Tokyo
0 9 * * 7 printf \%s ${{BASH_VERSION:+bash}}
@reboot true
61 * * * * true
"""
    imported = cronce("import", "-", "--timezone", "UTC", input=crontab)
    assert "@reboot" in imported.stderr
    (folder / "cronce.yaml").write_text(imported.stdout)
    assert "5 jobs" in cronce("validate").stdout

    assert [cronce("try", job).stdout for job in ("pwd", "printenv", "cat", "date", "printf")] == [
        f"[]\n{home}\n",
        "  hello $USER ${X} \n",
        "first\n100% second\n",
        "1970\n",
        "bash",
    ]
    sunday_in_tokyo = cronce("next", "printf", "--after", "2027-03-01", "-n", "1", "--json").stdout
    assert json.loads(sunday_in_tokyo) == ["2027-03-07T00:00:00Z"]


def test_a_system_crontab_s_line_runs_as_its_user_in_that_user_s_home(folder):
    user = subprocess.getoutput("id -un") if os.geteuid() else "daemon"
    imported = cronce("import", "-", "--system", input=f"@daily {user} whoami; pwd\n")
    (folder / "cronce.yaml").write_text(imported.stdout)
    assert cronce("try", "whoami").stdout.split() == [user, os.path.realpath(os.path.expanduser(f"~{user}"))]
