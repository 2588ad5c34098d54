"""Commands, Python calls and HTTP requests, run by a real node."""

import json
import os
import pwd
import socket
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from cronce import Client
from tests.support.cluster import CRONCE, ROOT, Cluster
from tests.support.processes import is_alive
from tests.support.waiting import wait_for

BOTH_KINDS = pytest.mark.parametrize("kind", ["", "_async"], ids=["def", "async def"])
PYTHON = {"path": str(ROOT / "tests/data/code"), "setup": "sample_jobs:set_up"}
SETTING = {"env": {"ONE": "from env"}, "env_file": ["first.env", "second.env"], "cwd": "sub folder"}
QUICKLY = {"timeout": "1s", "kill_grace": "1s"}
FLOOD = r"printf start; head -c 300000000 /dev/zero | tr '\0' '\377'; printf end"


class Site(BaseHTTPRequestHandler):
    """Answers with the status in its path, and a description of the request."""

    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        if self.path == "/never":
            self.rfile.read()
            return
        self.send_response(int(self.path[1:4]))
        self.end_headers()
        self.wfile.write(json.dumps({"method": self.command, "body": body, **self.headers}).encode())

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


def jobs(site, closed_port):
    commands = {
        "variables": {"command": "env"},
        "setting": {"command": 'echo "$ONE, $TWO, $THREE"; pwd', **SETTING},
        "bash": {"command": "echo ${BASH_VERSION:+bash}", "shell": "/bin/bash"},
        "list": {"command": ["printf", "%s|", "two words", "$HOME *", "${CRONCE_JOB}"]},
        "stdin": {"command": "cat", "stdin": "first\nsecond"},
        "no-stdin": {"command": "cat"},
        "large-payload": {"command": 'wc -c; echo "${CRONCE_PAYLOAD-unset}"'},
        "nobody": {"command": 'id -un; echo "$HOME $USER $LOGNAME ${CRONCE_MONGO_URI-}"', "user": "nobody"},
        "myself": {"command": "id -u", "user": str(os.geteuid())},
        "shards": {"command": "echo $CRONCE_SHARD/$CRONCE_SHARDS", "for_each": {"shards": 2}},
        "items": {"command": 'echo "$CRONCE_ITEM"', "for_each": ["plain", {"id": 1}]},
        "follower": {"command": 'echo "$CRONCE_PARENT"', "after": "items"},
        "no-user": {"command": "true", "user": "no-such-user"},
        "no-folder": {"command": "true", "cwd": "/no/such/folder"},
        "no-env-file": {"command": "true", "env_file": "absent.env"},
        "no-program": {"command": ["no-such-program"]},
        "no-shell": {"command": "true", "shell": "/no/such/shell"},
        "no-variable": {"command": ["echo", "${NO_SUCH_VARIABLE}"]},
        "no-module": {"call": "no_such_module:run"},
        "no-function": {"call": "sample_jobs:no_such_function"},
        "signalled": {"command": "kill -KILL $$"},
        "polite": {"command": "trap 'echo cleaned up; exit 0' TERM; sleep 600 & wait", "timeout": "1s"},
        "stubborn": {"command": "trap '' TERM; sh -c 'echo $$; exec sleep 600' | cat", **QUICKLY},
        "background": {"command": "sleep 30 & echo $!; exit 3"},
        "flood": {"command": FLOOD},
        "spawn": {"call": "sample_jobs:spawn"},
        "chatter": {"call": "sample_jobs:chatter"},
        "flood_async": {"call": "sample_jobs:flood_async"},
        "slow-import": {"call": "slow_import:run", "timeout": "1s", "env": {"PYTHONPATH": "."}},
    }
    keys = {"tell": {"args": {"count": 3, "names": ["a", None]}}, "leave": {"args": {"code": 4}}}
    keys |= {"nap": {"timeout": "1s"}, "block": QUICKLY, "fail": {}, "vanish": {}, "crash": {}, "leak": {}}
    calls = {}
    for kind in ("", "_async"):
        calls |= {name + kind: {"call": f"sample_jobs:{name}{kind}", **more} for name, more in keys.items()}
        calls[f"setting{kind}-call"] = {"call": f"sample_jobs:tell{kind}", **SETTING}
    put = {"url": f"{site}/201", "method": "put", "headers": {"X-Key": "${KEY}"}, "body": {"full": True}}
    requests = {
        "get": {"http": f"{site}/200"},
        "put": {"http": put},
        "text": {"http": {"url": f"{site}/200", "body": "as it is"}},
        "broken": {"http": f"{site}/503"},
        "redirect": {"http": f"{site}/302"},
        "silent": {"http": f"{site}/never", "timeout": "1s"},
        "refused": {"http": f"http://user:hunter2@127.0.0.1:{closed_port}/?token=hunter2"},
    }
    return commands | calls | requests


@pytest.fixture(scope="module")
def cluster(mongod):
    with (
        Cluster(mongod) as cluster,
        ThreadingHTTPServer(("127.0.0.1", 0), Site) as site,
        socket.socket() as closed,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        closed.bind(("127.0.0.1", 0))
        (cluster.folder / "sub folder").mkdir()
        (cluster.folder / "first.env").write_text("ONE=lost\nTWO=lost\n# note\nexport THREE='a $b'\n")
        (cluster.folder / "second.env").write_text("TWO=from file\n")
        (cluster.folder / "slow_import.py").write_text("import time\ntime.sleep(2)\nrun = time.time\n")
        declared = jobs(f"http://127.0.0.1:{site.server_port}", closed.getsockname()[1])
        cluster.write_config({"python": PYTHON, "jobs": declared})
        tokens = {"CRONCE_HTTP_TOKEN": "x" * 32, "CRONCE_HTTP_READ_TOKEN": "y" * 32}
        cluster.start("only", env={"KEY": "from the node", "NO_PROXY": "*"} | tokens)
        yield cluster
        site.shutdown()


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster.uri) as client:
        yield client


@pytest.fixture
def run(cluster, client):
    """Runs a job to its end. Whatever the job does, the node must keep its lease."""
    lease = cluster.node("only").lease()["_id"]
    yield lambda job, payload=None: client.wait(client.trigger(job, payload), 120)
    assert cluster.node("only").lease()["_id"] == lease


def took(ended):
    return (ended["finished_at"] - ended["started_at"]).total_seconds()


class TestCommands:
    def test_a_command_is_told_about_its_run_and_not_the_token(self, run):
        ended = run("variables", {"id": 7})
        told = dict(line.split("=", 1) for line in ended["output"].splitlines() if line.startswith("CRONCE_"))
        assert datetime.fromisoformat(told.pop("CRONCE_SLOT")) == ended["slot"].replace(microsecond=0)
        assert json.loads(told.pop("CRONCE_PAYLOAD")) == {"id": 7}
        del told["CRONCE_MONGO_URI"], told["CRONCE_RESULT"]
        assert told == {
            "CRONCE_JOB": "variables",
            "CRONCE_RUN_ID": ended["run_id"],
            "CRONCE_NODE": "only",
            "CRONCE_LOCAL_DATE": ended["slot"].date().isoformat(),
            "CRONCE_ATTEMPT": "1",
            "CRONCE_FENCE": str(ended["fence"]),
        }

    def test_items_shards_and_followers_are_told_theirs(self, run, cluster):
        def outputs(job):
            return sorted(item["output"]["head"] for item in cluster.runs(job, is_item=True))

        run("shards")
        parent = run("items")
        assert outputs("shards") == ["0/2\n", "1/2\n"]
        assert outputs("items") == ["plain\n", '{"id":1}\n']
        (follower,) = wait_for(lambda: cluster.runs("follower", state="succeeded"))
        told = json.loads(follower["output"]["head"])
        assert (told["run_id"], told["counts"]["succeeded"]) == (parent["run_id"], 2)

    def test_env_wins_over_env_files_which_are_read_at_each_launch(self, run, cluster):
        assert run("setting")["output"] == f"from env, from file, a $b\n{cluster.folder}/sub folder\n"
        (cluster.folder / "second.env").write_text("TWO=rotated\n")
        assert "rotated" in run("setting")["output"]
        assert json.loads(run("setting-call")["output"])["env"]["TWO"] == "rotated"
        (cluster.folder / "second.env").write_text("TWO=from file\n")

    def test_a_line_runs_in_the_shell_named_and_a_list_in_none(self, run):
        assert run("bash")["output"] == "bash\n"
        assert run("list")["output"] == "two words|$HOME *|list|"

    def test_standard_input_is_the_payload_or_the_key_or_empty(self, run):
        assert run("stdin")["output"] == "first\nsecond"
        assert run("stdin", [1])["output"] == "[1]"
        assert run("no-stdin")["output"] == ""
        assert run("large-payload", "x" * 200_000)["output"].split() == ["200002", "unset"]

    def test_only_root_becomes_another_user_who_does_not_get_the_uri(self, run):
        assert run("myself")["output"] == f"{os.geteuid()}\n"
        ended = run("nobody")
        if os.geteuid() == 0:
            assert ended["output"] == f"nobody\n{pwd.getpwnam('nobody').pw_dir} nobody nobody \n"
        else:
            assert ended["reason"] == "only a node that runs as root can become the user 'nobody'"

    @pytest.mark.parametrize(
        ("job", "reason"),
        [
            ("no-user", "there is no user 'no-such-user'"),
            ("no-folder", "'/no/such/folder' (`cwd`) does not exist"),
            ("no-env-file", "cannot read the env_file 'absent.env'"),
            ("no-program", "cannot start 'no-such-program'"),
            ("no-shell", "cannot start '/no/such/shell'"),
            ("no-variable", "NO_SUCH_VARIABLE"),
            ("no-module", "No module named 'no_such_module'"),
            ("no-function", "has no attribute 'no_such_function'"),
            ("signalled", "killed by SIGKILL"),
        ],
    )
    def test_a_failure_says_why(self, run, job, reason):
        ended = run(job)
        assert ended["state"] == "failed"
        assert reason in ended["reason"]

    def test_a_timeout_sends_sigterm_first_and_outranks_the_exit_code(self, run):
        ended = run("polite")
        assert (ended["state"], ended["reason"]) == ("timed_out", "still running after its timeout of 1s")
        assert ended["output"].endswith("cleaned up\n")
        assert 1 <= took(ended) < 10

    def test_a_pipeline_that_ignores_sigterm_dies_whole_after_the_grace(self, run):
        ended = run("stubborn")
        assert ended["state"] == "timed_out"
        assert 2 <= took(ended) < 10
        assert not psutil.pid_exists(int(ended["output"]))

    def test_a_background_process_neither_holds_up_the_run_nor_outlives_it(self, run):
        ended = run("background")
        assert (ended["state"], ended["exit_code"]) == ("failed", 3)
        assert took(ended) < 10
        assert not psutil.pid_exists(int(ended["output"]))

    def test_300_mb_of_invalid_output_keep_their_ends_and_memory_stays_flat(self, run, cluster):
        def peak_kilobytes(process):
            return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

        node = psutil.Process(cluster.node("only").pid)
        before = {process: peak_kilobytes(process) for process in (node, *node.children())}
        output = run("flood")["output"]
        assert output.startswith("start\ufffd")
        assert output.endswith("\ufffdend")
        assert f"{300_000_008 - 65_536:,} characters were not kept" in output
        assert max(peak_kilobytes(process) - peak for process, peak in before.items()) < 20_000


class TestCalls:
    @BOTH_KINDS
    def test_a_function_gets_its_arguments_and_a_context_in_a_warm_worker(self, run, kind):
        ended = run(f"tell{kind}", {"id": 7})
        told = json.loads(ended["output"])
        assert told["args"] == {"count": 3, "names": ["a", None]}
        assert told["ctx"] == {
            **{key: ended[key] for key in ("job", "run_id", "node", "attempt", "fence")},
            **dict.fromkeys(("item", "shard", "shards", "parent", "key")),
            "parents": {},
            **dict.fromkeys(("slot", "local_slot"), ended["slot"].replace(microsecond=0).isoformat()),
            "payload": {"id": 7},
        }
        again = json.loads(run(f"tell{kind}")["output"])
        assert (again["pid"], again["setups"], again["ctx"]["payload"]) == (told["pid"], 1, None)
        assert "CRONCE_PAYLOAD" not in again["env"]

    @BOTH_KINDS
    def test_a_function_has_its_job_s_folder_and_environment(self, run, cluster, kind):
        told = json.loads(run(f"setting{kind}-call")["output"])
        assert told["cwd"] == str(cluster.folder / "sub folder")
        assert (told["env"]["ONE"], told["env"]["TWO"]) == ("from env", "from file")

    @BOTH_KINDS
    def test_an_exception_fails_the_run_with_a_traceback_of_the_job_s_own_code(self, run, kind):
        ended = run(f"fail{kind}")
        assert (ended["state"], ended["reason"]) == ("failed", "ValueError: no such mailbox")
        assert "sample_jobs.py" in ended["output"]
        assert "cronce/runners" not in ended["output"]

    @BOTH_KINDS
    @pytest.mark.parametrize(
        ("job", "reason"), [("leave", "exit code 4"), ("vanish", "exit code 7"), ("crash", "SIGSEGV")]
    )
    def test_a_function_that_exits_or_crashes_fails_and_others_go_on(self, run, kind, job, reason):
        ended = run(job + kind)
        assert ended["state"] == "failed"
        assert reason in ended["reason"]
        assert job != "crash" or "sample_jobs.py" in ended["output"]
        assert run(f"tell{kind}")["state"] == "succeeded"

    @BOTH_KINDS
    def test_a_timeout_lets_finally_blocks_run(self, run, kind):
        ended = run(f"nap{kind}")
        assert ended["state"] == "timed_out"
        assert ended["output"].startswith("cleaned up\n")
        assert took(ended) < 10

    @BOTH_KINDS
    def test_a_function_that_blocks_is_killed_and_holds_up_no_other(self, run, client, cluster, kind):
        task = client.trigger(f"block{kind}")
        wait_for(lambda: cluster.runs(f"block{kind}", **{"output.head": "blocking\n"}))
        assert run(f"tell{kind}")["state"] == "succeeded"
        assert client.wait(task, 60)["state"] == "timed_out"

    @BOTH_KINDS
    def test_a_worker_that_leaks_is_replaced(self, run, kind):
        pids = [int(run(f"leak{kind}")["output"]) for _ in range(4)]
        assert pids[0] != pids[-1]
        wait_for(lambda: not is_alive(pids[0]))

    def test_a_process_that_a_function_leaves_behind_ends_with_the_run(self, run):
        ended = run("spawn")
        assert ended["state"] == "succeeded"
        assert not psutil.pid_exists(int(ended["output"]))

    def test_async_calls_side_by_side_keep_their_output_apart(self, client):
        words = ["one", "two", "three"]
        outputs = [client.wait(task, 60)["output"] for task in client.enqueue_many("chatter", words)]
        assert outputs == [f"{word}\n" * 6 for word in words]

    def test_the_output_of_an_async_call_is_capped_and_may_be_any_text(self, run):
        output = run("flood_async")["output"]
        assert output.endswith("x? the end")
        assert len(output) < 66_000

    def test_a_slow_import_does_not_count_against_the_timeout(self, run):
        assert run("slow-import")["state"] == "succeeded"


class TestRequests:
    @staticmethod
    def received(ended):
        return json.loads(ended["output"].partition("\n")[2])

    def test_a_url_alone_is_a_get_that_names_its_run(self, run):
        ended = run("get")
        request = self.received(ended)
        assert ended["output"].startswith("HTTP 200 OK\n")
        assert (request["method"], request["body"]) == ("GET", "")
        assert (request["Cronce-Run-Id"], request["Cronce-Fence"]) == (ended["run_id"], str(ended["fence"]))

    def test_method_headers_and_body_are_sent(self, run):
        request = self.received(run("put"))
        assert (request["method"], request["X-Key"]) == ("PUT", "from the node")
        assert (json.loads(request["body"]), request["Content-Type"]) == ({"full": True}, "application/json")
        assert self.received(run("text"))["body"] == "as it is"

    def test_a_payload_is_posted(self, run):
        request = self.received(run("get", {"id": 7}))
        assert (request["method"], json.loads(request["body"])) == ("POST", {"id": 7})

    def test_anything_but_2xx_in_time_fails(self, run):
        assert run("broken")["reason"] == "HTTP 503 Service Unavailable"
        assert run("redirect")["reason"] == "HTTP 302 Found"
        assert run("silent")["state"] == "timed_out"

    def test_a_failed_request_shows_no_secret(self, run):
        ended = run("refused")
        assert "ConnectError" in ended["reason"]
        assert "hunter2" not in repr(ended)


def test_as_pid_1_a_node_leaves_no_zombies_and_stops_on_sigterm(mongod):
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--pid", "--fork", "--mount-proc", *CRONCE]
    escape = f"{sys.executable} -c 'import os, time; os.setsid(); time.sleep(0.5)'"
    with Cluster(mongod) as cluster:
        cluster.write({"job": {"every": "1s", "command": f"{escape} & sleep 30 & exit 3"}})
        node = cluster.start("init", command=unshare, wait=False)
        ended = wait_for(lambda: cluster.runs("job", state="failed")[2:], 60)[0]
        assert (ended["exit_code"], took(ended) < 10) == (3, True)

        cluster.cli("pause", "job")
        wait_for(
            lambda: len(node.descendants()) == 3, what="only init, the node and its supervisor to be left"
        )
        (init,) = psutil.Process(node.pid).children()
        init.terminate()
        assert node.wait() == 0
