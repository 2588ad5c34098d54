"""Jobs that say how they ended: by an exception, an exit code or an HTTP answer."""

import json
import socket
import subprocess
import time
from email.utils import formatdate

import pytest

from tests.support.cluster import CRONCE, plain_environment
from tests.support.gateways import QuietHandler, serving
from tests.support.supervised import CODE, Supervised, printed
from tests.support.waiting import wait_for

BOTH_KINDS = pytest.mark.parametrize("kind", ["", "_async"], ids=["def", "async def"])
NOON = "Mon, 01 Mar 2027 12:00:00 GMT"


class Obliging(QuietHandler):
    """Answers with the status and the headers that it is sent."""

    def do_POST(self):
        status, headers = json.loads(self.body())
        self.send_response_only(status)
        for header in (headers | {"Content-Length": "0"}).items():
            self.send_header(*header)
        self.end_headers()


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    names = ("do", "do_async", "in_a_group", "skip_when_stopped", "skip_when_stopped_async")
    jobs = {name: {"call": f"endings:{name}"} for name in names}
    jobs["listed"] = {"command": "true", "for_each": {"call": "endings:do"}}
    codes = {24: "succeed", 1: "skip", 2: "fail", 9: "succeed", 137: "succeed"}
    jobs["coded"] = {"command": 'eval "$CRONCE_PAYLOAD"', "exit_codes": codes}
    jobs["zero"] = {"command": "true", "exit_codes": {0: "skip", 1: "skip"}, "for_each": {"command": "false"}}
    with serving(Obliging) as site:
        jobs["http"] = {"http": f"http://127.0.0.1:{site.port}/", "env": {"no_proxy": "*"}}
        jobs["http-on-each"] = jobs["http"] | {"each_node": True}
        with Supervised(tmp_path_factory.mktemp("outcomes"), jobs) as here:
            yield here


def said(outcome):
    return outcome.state, outcome.reason, outcome.retry_after, outcome.final


def do(here, kind, code, **facts):
    return here.run(f"do{kind}", payload=json.dumps(code), **facts)


class TestExceptions:
    @BOTH_KINDS
    def test_each_says_how_the_run_ended_and_costs_no_worker(self, here, kind):
        expected = {
            "cronce.Skip('no orders')": ("skipped", "no orders", None, False),
            "cronce.Skip()": ("skipped", "there was nothing to do", None, False),
            "cronce.Fail('bad \\ud800')": ("failed", "bad ?", None, True),
            "cronce.Retry()": ("failed", "it asked for another attempt", None, False),
            "cronce.Retry('busy', after=0)": ("failed", "busy", 0, False),
            "Throttled()": ("failed", "Throttled", 60, False),
        }
        worker = do(here, kind, "os.getpid()").result
        outcomes = {error: do(here, kind, f"throw({error})") for error in expected}
        assert {error: said(outcome) for error, outcome in outcomes.items()} == expected
        assert [outcome.output for outcome in outcomes.values()] == [None] * len(expected)
        assert do(here, kind, "os.getpid()", follows_failure=True).result == worker

    @BOTH_KINDS
    def test_an_error_behind_a_failure_is_shown_and_may_be_the_worker_s_fault(self, here, kind):
        worker = do(here, kind, "os.getpid()").result
        assert printed(do(here, kind, "handling(cronce.Skip())")) == ""
        assert "the line is dead" in printed(do(here, kind, "handling(cronce.Skip(), explicit=True)"))
        assert do(here, kind, "os.getpid()").result == worker
        outcome = do(here, kind, "handling(cronce.Retry('later', after=5))")
        assert said(outcome) == ("failed", "later", 5, False)
        assert "ConnectionError: the line is dead" in printed(outcome)
        assert do(here, kind, "os.getpid()").result != worker

    @pytest.mark.parametrize("error", ["cronce.Retry(after=1e300)", "Careless()"])
    def test_a_bad_delay_is_a_plain_failure(self, here, error):
        outcome = do(here, "", f"throw({error})")
        assert (outcome.state, outcome.retry_after, outcome.final) == ("failed", None, False)
        assert "`after` of cronce.Retry must be from 0 seconds to 365 days" in outcome.reason

    def test_the_tasks_of_a_group_are_heeded_if_they_agree(self, here):
        def group(*errors):
            return here.run("in_a_group", payload=json.dumps([f"throw({error})" for error in errors]))

        assert group("cronce.Retry(after=1)", "cronce.Retry(after=9)").retry_after == 9
        assert group("cronce.Skip()", "ValueError()").reason.startswith("ExceptionGroup")

    @BOTH_KINDS
    def test_a_cancel_outranks_them(self, here, kind):
        run = here.start(f"skip_when_stopped{kind}")
        wait_for(lambda: here.outputs.get(run.id))
        here.cancel(run)
        assert said(run.wait()) == ("cancelled", "by the test", None, False)

    def test_a_listing_may_raise_them_even_part_way(self, here):
        skipped = here.list_items("listed", payload=json.dumps("throw(cronce.Skip('holiday'))"))
        assert (skipped.state, skipped.reason, skipped.result) == ("skipped", "holiday", None)
        later = here.list_items("listed", payload=json.dumps("(n or throw(Throttled()) for n in (1, 0))"))
        assert (later.retry_after, later.result) == (60, None)


class TestExitCodes:
    @pytest.mark.parametrize(
        ("script", "ended"),
        [
            ("exit 0", ("succeeded", None, 0, False, "5")),
            ("exit 24", ("succeeded", None, 24, False, "5")),
            ("exit 1", ("skipped", "exit code 1", 1, False, None)),
            ("exit 2", ("failed", "exit code 2", 2, True, None)),
            ("exit 3", ("failed", "exit code 3", 3, False, None)),
            ("kill -KILL $$", ("failed", "killed by SIGKILL", -9, False, None)),
        ],
    )
    def test_a_code_means_what_the_job_says(self, here, script, ended):
        outcome = here.run("coded", payload=f'echo 5 > "$CRONCE_RESULT"; {script}')
        assert (outcome.state, outcome.reason, outcome.exit_code, outcome.final, outcome.result) == ended

    def test_zero_can_be_named_and_a_listing_is_not_concerned(self, here):
        assert (here.run("zero").state, here.list_items("zero").state) == ("skipped", "failed")


class TestRequests:
    @pytest.mark.parametrize(
        ("status", "headers", "wait", "final"),
        [
            (429, {"Retry-After": "30"}, 30, False),
            (503, {"retry-after": "86400"}, 86400, False),
            (503, {"Date": NOON, "Retry-After": "Mon, 01 Mar 2027 12:02:00 GMT"}, 120, False),
            (503, {"Date": NOON, "Retry-After": "Mon Mar  1 12:01:00 2027"}, 60, False),
            (503, {"Date": NOON, "Retry-After": "Sunday, 28-Feb-27 12:00:00 GMT"}, 0, False),
            *((429, {"Retry-After": text}, None, False) for text in ("soon", "-5", "nan", "1e9", "", "²")),
            (429, {"Retry-After": "Mon, 01 Mar 99999999999999999999 12:00:00 GMT"}, None, False),
            (500, {"Retry-After": "30"}, None, False),
            *((status, {}, None, False) for status in (302, 408, 409, 423, 425, 429, 503)),
            *((status, {}, None, True) for status in (400, 401, 404, 422)),
        ],
    )
    def test_the_answer_decides_about_another_attempt(self, here, status, headers, wait, final):
        outcome = here.run("http", payload=json.dumps([status, headers]))
        assert (outcome.state, outcome.retry_after, outcome.final) == ("failed", wait, final)
        assert outcome.reason.startswith(f"HTTP {status}")

    def test_a_date_counts_from_our_clock_if_the_server_gives_none(self, here):
        headers = {"Retry-After": formatdate(time.time() + 600, usegmt=True)}
        assert 500 < here.run("http", payload=json.dumps([429, headers])).retry_after <= 600

    @pytest.mark.parametrize("seconds", ["86401", "9" * 400], ids=["a day", "for ever"])
    def test_a_wait_of_over_a_day_ends_the_attempts(self, here, seconds):
        outcome = here.run("http", payload=json.dumps([429, {"Retry-After": seconds}]))
        assert (outcome.retry_after, outcome.final) == (None, True)
        assert "Retry-After is over a day" in outcome.reason

    def test_a_request_has_no_result(self, here):
        outcome = here.run("http", payload="[200, {}]")
        assert (outcome.state, outcome.reason, outcome.result) == ("succeeded", None, None)


class TestTry:
    @staticmethod
    def tried(folder, job, *arguments):
        (folder / "cronce.yaml").write_text(json.dumps({"python": {"path": CODE}, "jobs": {"job": job}}))
        argv = [*CRONCE, "try", "job", *arguments]
        done = subprocess.run(argv, cwd=folder, env=plain_environment(), capture_output=True, text=True)
        return done.returncode, done.stderr

    def test_it_gives_the_zone_and_this_host_and_shows_the_result(self, tmp_path):
        command = """printf '["%s","%s"]' "$CRONCE_LOCAL_DATE" "$CRONCE_ITEM" > "$CRONCE_RESULT" """
        job = {"command": command, "schedule": "0 8 * * *", "timezone": "Asia/Tokyo", "each_node": True}
        code, told = self.tried(tmp_path, job, "--slot", "2027-03-01T23:00:00Z")
        assert (code, told.splitlines()[-1]) == (0, f'result: ["2027-03-02","{socket.gethostname()}"]')

    def test_a_skip_is_no_failure_and_nor_is_a_dropped_result(self, tmp_path):
        command = 'echo oops > "$CRONCE_RESULT"; exit $CRONCE_SHARD'
        job = {"command": command, "for_each": {"shards": 2}, "exit_codes": {1: "skip"}}
        code, told = self.tried(tmp_path, job)
        assert (code, told.splitlines()[-1]) == (0, "job: 1 of 2 items succeeded, and 1 skipped")
        assert "its result was dropped: it is not JSON" in told


def test_a_request_on_each_node_sends_the_payload_and_not_the_nodes_name(here):
    assert here.run("http-on-each", item='"node-a"', payload="[418, {}]").reason.startswith("HTTP 418")
