"""What a function returns, and what a command writes to `$CRONCE_RESULT`."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.supervised import Supervised, printed
from tests.support.waiting import wait_for

CAP = 64 * 1024
DROPPED = "its result was dropped: "
# Only root can become another user.
USER = "nobody" if os.geteuid() == 0 else str(os.geteuid())
# The script is the payload, so that one supervisor serves every case.
SCRIPT = 'eval "$CRONCE_PAYLOAD"'
JOBS = {
    "def": {"call": "endings:do"},
    "async def": {"call": "endings:do_async"},
    "script": {"command": SCRIPT},
    "other": {"command": SCRIPT, "user": USER, "cwd": "/"},
    "list": {"command": ["sh", "-c", 'echo 7 > "$0"', "${CRONCE_RESULT}"]},
    "slow": {"command": 'echo 1 > "$CRONCE_RESULT"; sleep 600', "timeout": "100ms"},
    "unstartable": {"command": ["/no/such/program"]},
}
BOTH_KINDS = pytest.mark.parametrize("kind", ["def", "async def"])


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    with Supervised(tmp_path_factory.mktemp("results"), JOBS) as here:
        yield here


def assert_dropped(outcome, why):
    assert (outcome.state, outcome.result) == ("succeeded", None), outcome
    assert outcome.reason.startswith(DROPPED)
    assert why in outcome.reason


class TestFunctions:
    @BOTH_KINDS
    @pytest.mark.parametrize(
        ("value", "result"),
        [
            ("None", None),
            ("False", "false"),
            ("{'$set': [1.5, None, 'é\\0'], 'n': 10**30}", f'{{"$set":[1.5,null,"é\\u0000"],"n":{10**30}}}'),
            ("{1: (2,), None: 3}", '{"1":[2],"null":3}'),
            ("[Row(1, 'a'), Level.HIGH, {Colour.RED: Colour.RED}]", '[[1,"a"],3,{"red":"red"}]'),
            ("Touchy(a=collections.Counter('xx'))", '{"a":{"x":2}}'),
            pytest.param("nested(100)", "[" * 100 + "]" * 100, id="deepest"),
            pytest.param(f"'x' * {CAP - 2}", f'"{"x" * (CAP - 2)}"', id="longest"),
            pytest.param(f"[1] * {CAP // 2 - 1}", f"[{','.join('1' * (CAP // 2 - 1))}]", id="widest"),
        ],
    )
    def test_json_is_the_result(self, here, kind, value, result):
        outcome = here.run(kind, payload=json.dumps(value))
        assert (outcome.state, outcome.reason, outcome.result) == ("succeeded", None, result)

    @BOTH_KINDS
    @pytest.mark.parametrize(
        ("value", "why"),
        [
            ("{1}", "it is a value of type set"),
            ("{'at': timedelta()}", "it has a value of type timedelta"),
            ("{(1, 2): 3}", "as a key a value of type tuple"),
            ("{1: 0, '1': 0}", "two of its keys"),
            ("[float('nan')]", "NaN"),
            ("circle()", "contains itself"),
            ("nested(101)", "nested over 100"),
            ("nested(50_000)", "nested over 100"),
            ("nested(90, width=10)", "over 64 KiB"),  # Written out, it would never end.
            (f"'x' * {CAP - 1}", "over 64 KiB"),
            ("'é' * 40_000", "over 64 KiB"),
            ("1 << 10**7", "thousands of digits"),
            ("'\\ud800'", "surrogate"),
            ("rows()", "generator"),
            ("Lazy()", "Lazy"),
            ("[Lazy()]", "Lazy"),
        ],
    )
    def test_anything_else_is_dropped_untouched_and_the_run_succeeds(self, here, kind, value, why):
        outcome = here.run(kind, payload=json.dumps(value))
        assert_dropped(outcome, why)
        assert printed(outcome) == ""


class TestCommands:
    @pytest.mark.parametrize("job", ["script", "other"])
    @pytest.mark.parametrize(
        ("script", "result"),
        [
            ("true", None),
            (": > $R", None),
            ("echo > $R", None),
            ("echo null > $R", None),
            ("""echo '{ "a": "$(id)" }' > $R""", '{"a":"$(id)"}'),
            ("echo 1 > $R.tmp; mv $R.tmp $R", "1"),
            ("t=$(mktemp -p /tmp); echo 2 > $t; mv $t $R", "2"),
            (r"printf '\357\273\277[\r\n3]\r\n' > $R", "[3]"),
            (r"printf '\377\376[\0004\000]\000\r\000\n\000' > $R", "[4]"),
            ("printf '[%100000s]' 5 > $R", "[5]"),
        ],
    )
    def test_json_in_the_file_is_the_result(self, here, job, script, result):
        outcome = here.run(job, payload=f"R=$CRONCE_RESULT; {script}")
        assert (outcome.state, outcome.reason, outcome.result) == ("succeeded", None, result)

    @pytest.mark.parametrize(
        ("script", "why"),
        [
            ("echo done > $R", "not JSON at line 1, column 1"),
            ("echo 1 > $R; echo 2 >> $R", "not JSON at line 2"),
            ("echo NaN > $R", "NaN"),
            (r"""printf '"\351"' > $R""", "not UTF-8"),
            ("""printf '"%70000s"' x > $R""", "over 64 KiB"),
            ("truncate -s 10G $R", "over 64 KiB"),
            ("printf %100000s | tr ' ' [ > $R", "nested"),
            ("printf %9000s | tr ' ' 1 > $R", "digits"),
            ("mkfifo $R", "not a plain file"),
            ("mkdir -p $R/below", "not a plain file"),
            ("echo 1 > $R.real; ln -s $R.real $R", "not a plain file"),
        ],
    )
    def test_anything_else_is_dropped_and_removed(self, here, script, why):
        outcome = here.run("script", payload=f"R=$CRONCE_RESULT; printf $R; {script}")
        assert_dropped(outcome, why)
        path = Path(printed(outcome))
        wait_for(lambda: not list(path.parent.glob(f"{path.name}*")))

    def test_a_list_can_name_the_file(self, here):
        assert here.run("list").result == "7"

    def test_a_failure_has_none_and_the_next_attempt_starts_with_none(self, here):
        failed = here.run("script", payload='echo 1 > "$CRONCE_RESULT"; exit 1')
        assert (failed.state, failed.result) == ("failed", None)
        again = here.run("script", payload='test ! -e "$CRONCE_RESULT"')
        assert (again.state, again.result) == ("succeeded", None)

    def test_runs_side_by_side_keep_theirs_apart(self, here):
        runs = here.start_together(*["script"] * 20, payload='echo $CRONCE_RUN_ID > "$CRONCE_RESULT"')
        assert [run.wait().result for run in runs] == [run.id for run in runs]

    def test_a_job_that_removes_the_folder_spoils_no_later_one(self, here):
        here.printed("script", payload='rmdir "${CRONCE_RESULT%/*}"')
        assert here.run("list").result == "7"

    def test_another_user_gets_no_file_read_that_is_not_its_own(self, here):
        with tempfile.TemporaryDirectory(dir="/tmp") as shared:
            os.chmod(shared, 0o777)
            (secret := Path(shared, "secret")).write_text('"hunter2"')
            secret.chmod(0o600)
            assert_dropped(here.run("other", payload=f"ln -s {secret} $CRONCE_RESULT"), "not a plain file")
            moved = here.run("other", payload=f"mv {secret} $CRONCE_RESULT")
        assert (moved.result is None) == (USER == "nobody")


class TestTheTemporaryFolder:
    @pytest.fixture
    def temporary(self, tmp_path, monkeypatch):
        (folder := tmp_path / "temporary").mkdir(mode=0o700)
        monkeypatch.setenv("TMPDIR", str(folder))
        return folder

    def test_nothing_is_left_however_a_run_ends(self, tmp_path, temporary):
        waiting = 'echo 1 > "$CRONCE_RESULT.tmp"; sleep 600'
        with Supervised(tmp_path, JOBS) as here:
            assert [here.run(job).state for job in ("slow", "unstartable")] == ["timed_out", "failed"]
            assert list(temporary.glob("*/*")) == []
            wait_for(lambda: not list(temporary.iterdir()))

            run = here.start("script", payload=waiting)
            wait_for(lambda: list(temporary.glob("*/*")))
            here.process.kill()
            assert run.wait().state == "lost"
            wait_for(lambda: not list(temporary.iterdir()) and not here.ailment)

            here.start("script", payload=waiting)
            wait_for(lambda: list(temporary.glob("*/*")))
        assert list(temporary.iterdir()) == []

    def test_a_new_supervisor_spares_the_files_of_a_live_one(self, tmp_path, temporary):
        (abandoned := temporary / "cronce-results-old").mkdir()
        with Supervised(tmp_path, JOBS) as here:
            script = 'echo 1 > "$CRONCE_RESULT"; until test -e gate; do sleep 0.01; done'
            run = here.start("script", payload=script)
            wait_for(lambda: list(temporary.glob("*/*")) and not abandoned.exists())
            abandoned.mkdir()
            with Supervised(tmp_path, JOBS):
                wait_for(lambda: not abandoned.exists())
            (tmp_path / "gate").touch()
            assert run.wait().result == "1"

    def test_another_user_has_a_file_though_the_folder_is_closed_to_it(self, tmp_path, temporary):
        with Supervised(tmp_path, JOBS) as here:
            assert here.run("other", payload='echo 1 > "$CRONCE_RESULT"').result == "1"

    def test_without_one_only_a_command_that_names_the_file_is_handed_back(self, tmp_path, temporary):
        with Supervised(tmp_path, JOBS | {"plain": {"command": [sys.executable, "-SV"]}}) as here:
            assert here.run("list").result == "7"
            shutil.rmtree(temporary)
            assert (here.run("plain").state, here.ailments) == ("succeeded", [])
            outcome = here.run("list")
            assert (outcome.state, outcome.unstarted) == ("lost", True)
            temporary.mkdir()
            wait_for(lambda: not here.ailment)
            assert here.run("list").result == "7"
