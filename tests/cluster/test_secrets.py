"""A secret is planted, let out in every way, and then looked for everywhere."""

import json
from urllib.parse import quote

import bson
import pytest

from tests.support.cluster import Cluster
from tests.support.gateways import QuietHandler, serving
from tests.support.supervised import CODE
from tests.support.waiting import wait_for
from tests.web.serving import Site

PASSWORD, VENDOR_KEY = "Zq7x-pl@nted/Wk93v", "vk_Jd82hsLq0Pm4"
OF_A_FILE = {"PASSWORD": {"file": "password"}}
LEAKS = {
    "prints": {"call": "leaks:prints"},
    "raises": {"call": "leaks:prints_async"},
    "cut": {"call": "leaks:fails_at_the_cut"},
    "skips": {"call": "leaks:skips"},
    "traced": {"command": 'set -x; printf "u:$PASSWORD" | base64; echo "\\"$PASSWORD\\"" > $CRONCE_RESULT'},
    "program": {"command": ["/no/${PASSWORD}"]},
    "edges": {"command": 'for n in $(seq 9000); do printf "$PASSWORD $n"; done; exit 1'},
    "malformed": {"http": "http://127.0.0.1:9/${PASSWORD}\x01"},
    "listed": {"for_each": {"command": "echo $PASSWORD"}, "command": "exit 1"},
    "returned": {"for_each": {"call": "leaks:lists"}, "command": "exit 1"},
}


class Receiver(QuietHandler):
    def do_POST(self):
        self.server.seen.append(self.body().decode())
        self.answer(200)

    def do_GET(self):
        self.answer(401, f"{self.headers['Authorization']} is wrong, and so is {self.path}".encode())


@pytest.fixture(scope="module")
def receiver():
    with serving(Receiver) as server:
        yield server


@pytest.fixture(scope="module")
def cluster(mongod, receiver):
    with Cluster(mongod) as cluster:
        (cluster.folder / "password").write_text(f"{PASSWORD}\r\n")
        (cluster.folder / "rotating").write_text("first-value-1")
        notify = {"to": f"json://127.0.0.1:{receiver.port}/"}
        rotating = {"secrets": {"PASSWORD": {"file": "rotating"}}}
        jobs = {name: job | {"secrets": OF_A_FILE, "notify": notify} for name, job in LEAKS.items()}
        jobs |= {
            "follower": {"after": "prints", "command": 'echo "$CRONCE_PARENT"'},
            "asks": {
                "http": {
                    "url": f"http://127.0.0.1:{receiver.port}/?key=${{API_KEY}}",
                    "headers": {"Authorization": "Bearer ${API_KEY}"},
                },
                "secrets": {"API_KEY": {"env": "VENDOR_KEY"}},
            },
            "stranger": {"command": "env; cat password"},
            "silent": {"command": "echo private words; exit 1", "notify": notify | {"output": False}},
            "missing": {"command": "touch ran", "secrets": {"GONE": {"file": "nowhere"}}},
            "unset": {"call": "os:getpid", "secrets": {"ABSENT": {"env": "NO_SUCH_VARIABLE"}}},
            "rotates": {
                "command": 'printf %s "$URL" > seen; cat >> seen; echo $PASSWORD',
                "env": {"URL": "db:${PASSWORD}:$${PASSWORD}:"},
                "stdin": "${PASSWORD}",
            }
            | rotating,
            "rotates-warm": {
                "call": "os:system",
                "args": {"command": "printf %s $PASSWORD ${PASSWORD} > seen"},
            }
            | rotating,
        }
        output = {"forward": True, "keep": "1MB"}
        cluster.write_config({"python": {"path": CODE}, "defaults": {"output": output}, "jobs": jobs})
        cluster.env |= {"VENDOR_KEY": VENDOR_KEY}
        yield cluster


@pytest.fixture(scope="module")
def site(cluster):
    with Site(cluster, "a", "--log-level", "debug") as site:
        yield site


def test_a_planted_secret_is_nowhere(cluster, site, receiver):
    asked = {job: site.do(f"/api/jobs/{job}/trigger")["task_id"] for job in (*LEAKS, "asks", "stranger")}
    runs = {job: site.finish(task) for job, task in asked.items()}
    wait_for(lambda: cluster.runs("follower", state="succeeded") and len(receiver.seen) >= 7)
    # Each of them did let it out.
    assert runs["prints"]["result"] == {"url": "postgresql://shop:***@db", "nested": '["***"]'}
    assert runs["prints"]["reason"] == "a secret in its result was masked"
    assert runs["prints"]["output"] == "***WARNING:root:{'password': '***'}\n"
    assert runs["raises"]["reason"] == "ConnectionError: cannot log in with ***"
    assert runs["cut"]["reason"] == "x" * 490 + "***"
    assert runs["skips"]["reason"] == runs["traced"]["result"] == "***"
    assert "cannot start '/no/***'" in runs["program"]["reason"]
    assert "Bearer *** is wrong, and so is /?key=***" in runs["asks"]["output"]
    assert "VENDOR_KEY=***" in runs["stranger"]["output"] and runs["stranger"]["output"].endswith("***\r\n")
    assert all(runs[job]["reason"].startswith("an item holds the value") for job in ("listed", "returned"))
    assert "the URL is malformed" in runs["malformed"]["reason"]
    assert site.get("/api/jobs/edges/output").text == "".join(f"*** {n}" for n in range(1, 9001))
    wait_for(lambda: "*** 9000" in site.node.log())

    paths = ["/", "/metrics", *(f"/api/{kind}" for kind in ("jobs", "runs", "tasks", "nodes", "audit"))]
    for run in cluster.runs():
        name = quote(run["_id"], safe="")
        paths += [f"/runs/{name}", f"/api/runs/{name}", f"/api/runs/{name}/output"]
    replies = [site.get(path).raise_for_status().text for path in paths]
    dump = [
        bson.encode(doc) for name in cluster.db.list_collection_names() for doc in cluster.db[name].find()
    ]
    tried = cluster.cli("try", "prints")
    assert "***" in tried.stdout and "***" in tried.stderr
    places = {
        "the database": b"".join(dump).decode("latin-1"),
        "the log": site.node.log(),
        "the alerts": "".join(receiver.seen),
        "the replies": "".join(replies),
        "try": tried.stdout + tried.stderr,
    }
    parts = [value[start : start + 6] for value in (PASSWORD, VENDOR_KEY) for start in range(len(value) - 5)]
    assert [(place, part) for place, text in places.items() for part in parts if part in text] == []


def test_an_alert_can_leave_the_output_out(site, receiver):
    assert site.run("silent")["output"] == "private words\n"
    [alert] = wait_for(lambda: [each for each in receiver.seen if "silent failed" in each])
    assert "exit code 1" in alert and "private words" not in alert


def test_a_rotated_secret_needs_no_reload(cluster, site):
    for value in ("first-value-1", "second-value-2", "pin"):
        (cluster.folder / "rotating").write_text(value)
        assert site.run("rotates")["output"] == "***\n"
        assert (cluster.folder / "seen").read_text() == f"db:{value}:${{PASSWORD}}:{value}"
        assert site.run("rotates-warm")["state"] == "succeeded"
        assert (cluster.folder / "seen").read_text() == value * 2
    assert site.node.events("reloaded") == []


def test_a_missing_secret_fails_the_run_by_its_name(cluster, site):
    assert site.run("missing")["reason"].startswith("the secret GONE is missing: cannot read 'nowhere'")
    assert "the secret ABSENT is missing: the variable NO_SUCH_VARIABLE" in site.run("unset")["reason"]
    assert not (cluster.folder / "ran").exists()


def test_doctor_finds_it_first(cluster):
    (cluster.folder / "short").write_text("pin")
    jobs = {
        name: {"command": "true", "secrets": {name.upper(): {"file": name}}} for name in ("gone", "short")
    }
    path = cluster.write_config({"jobs": jobs}, "other/cronce.yaml")
    told = cluster.cli("doctor", "-c", path, "--json", check=False)
    assert told.returncode == 1
    found = json.dumps(json.loads(told.stdout))
    assert "the secret GONE is missing" in found and "the secret SHORT has under 8 characters" in found
