"""`output.keep` and `output.forward` on real nodes."""

import hashlib
import subprocess
from datetime import timedelta

import psutil
import pytest

from cronce import Client
from tests.support.cluster import CRONCE, Cluster
from tests.support.waiting import wait_for
from tests.web.serving import Site


def numbers(last, first=1):
    return "".join(f"{n} é\n" for n in range(first, last + 1))


def counting(last, first=1):
    return f"seq -f '%.0f é' {first} {last}"


def forwarded(node, job):
    return [line["message"] for line in node.events("output") if line["job"] == job]


class TestOneNode:
    @pytest.fixture(scope="module")
    @classmethod
    def cluster(cls, mongod):
        with Cluster(mongod) as cluster:
            gated = f"{counting(20_000)}; until [ -e gate ]; do sleep 0.05; done; {counting(60_000, 20_001)}"
            cluster.write(
                {
                    "kept": {"command": counting(200_000), "output": {"keep": "10MB"}},
                    "over": {"command": counting(200_000), "output": {"keep": "200KB"}},
                    "gated": {"command": gated, "output": {"keep": "10MB"}},
                    "plain": {"command": counting(20_000)},
                    "told": {
                        "command": r"""echo one; printf 'two\r\n\033[2J{"level": "x"}\n' >&2; printf end""",
                        "output": {"forward": True, "keep": "0B"},
                    },
                    "called": {"call": "this:s.upper", "output": {"forward": True}, "worker": "fresh"},
                }
            )
            yield cluster

    @pytest.fixture(scope="module")
    @classmethod
    def site(cls, cluster):
        with Site(cluster) as site:
            yield site

    def test_every_face_gives_all_of_it_as_soon_as_the_run_has_ended(self, cluster, site):
        run, whole = site.run("kept"), numbers(200_000)
        answer = site.get(f"/api/runs/{run['run_id']}/output")
        assert answer.text == whole
        assert answer.headers["content-type"] == "text/plain; charset=utf-8"
        assert answer.headers["content-disposition"].startswith("attachment")
        assert cluster.cli("logs", "kept").stdout == whole
        assert cluster.json("logs", "kept") == run | {"output": whole}
        with Client(cluster.uri) as client:
            assert client.logs("kept") == whole
        assert len(run["output"]) < 70_000 and "`cronce logs` prints" in run["output"]
        assert site.get("/api/runs/none/output").status_code == 404

        def expire_with_it():
            expiry = cluster.runs("kept")[0]["expires_at"]
            pieces = cluster.db.outputs.find({"run": run["run_id"]})
            return max(abs(piece["expires_at"] - expiry) for piece in pieces) < timedelta(minutes=2)

        wait_for(expire_with_it)
        assert cluster.db.outputs.index_information()["expires_at_1"]["expireAfterSeconds"] == 0

    def test_past_the_limit_the_start_and_the_end_are_kept(self, site):
        site.run("over")
        start, rest = site.get("/api/jobs/over/output").text.split("\n[... ")
        count, end = rest.split(" characters were not kept ...]\n")
        whole = numbers(200_000)
        assert whole.startswith(start) and whole.endswith(end)
        assert len(start) + int(count.replace(",", "")) + len(end) == len(whole)
        assert 199 * 1024 < len((start + end).encode()) <= 200 * 1024

    def test_following_misses_and_repeats_nothing(self, cluster, site):
        site.do("/api/jobs/gated/trigger")
        wait_for(lambda: cluster.runs("gated"))
        command = [*CRONCE, "logs", "gated", "--follow"]
        with (
            subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as cli,
            site.stream("GET", "/api/jobs/gated/output?follow=true") as answer,
        ):
            assert cli.stdout.read(len(numbers(20_000))) == numbers(20_000)
            (cluster.folder / "gate").touch()
            assert cli.stdout.read() == numbers(60_000, 20_001)
            assert answer.read().decode() == numbers(60_000)

    def test_lines_reach_the_log_with_their_job_and_run(self, cluster, site):
        plain, run = site.run("plain"), site.run("told")
        wait_for(lambda: forwarded(site.node, "told") == ["one", "two", '\x1b[2J{"level": "x"}', "end"])
        assert {each["run_id"] for each in site.node.events("output") if each["job"] == "told"} == {
            run["run_id"]
        }
        assert run["output"] == "\n[... 31 characters were not kept ...]\n"
        site.run("called")
        wait_for(lambda: "Flat is better than nested." in forwarded(site.node, "called"))
        assert not forwarded(site.node, "plain") and not cluster.db.outputs.find_one({"run": plain["run_id"]})


def test_a_log_that_is_not_read_holds_up_no_run_and_loses_no_line(cluster, client):
    cluster.write({"loud": {"command": counting(20_000), "output": {"forward": True}}})
    node = cluster.start("a", "--log-level", "warning", piped=True)
    with node.log_pipe.unread():
        run = client.wait(client.trigger("loud"), 60)
    assert node.stop() == 0
    wait_for(lambda: "20000 é" in node.log())
    lines = [line.partition(f" a  loud [{run['run_id']}] ")[2] for line in node.log().splitlines() if line]
    assert lines == numbers(20_000).splitlines()


def test_a_stopping_node_stores_the_rest_first(cluster, client):
    cluster.write(
        {"loud": {"command": "head -c 10000000 /dev/zero | tr '\\0' x", "output": {"keep": "20MB"}}}
    )
    node = cluster.start("a")
    client.wait(client.trigger("loud"), 60)
    assert node.stop() == 0
    assert client.logs("loud") == "x" * 10_000_000


@pytest.mark.slow
def test_pieces_outlast_a_short_history_while_the_run_does_and_a_lost_run_keeps_them(cluster, client):
    cluster.write(
        {"long": {"command": f"{counting(50_000)}; sleep 600", "output": {"keep": "1MB"}}},
        history="5s",
        lease="3s",
    )
    node = cluster.start("a")
    client.trigger("long")
    first = wait_for(lambda: cluster.db.outputs.find_one())
    wait_for(lambda: cluster.db.outputs.find_one(first["_id"])["expires_at"] > first["expires_at"])
    node.lose_host()
    cluster.write({"long": {"command": "true"}}, lease="3s")
    cluster.start("b")
    wait_for(lambda: cluster.runs("long", state="lost"), 60)
    assert client.logs("long") == numbers(50_000)


@pytest.mark.slow
def test_100_mb_pass_in_flat_memory_while_another_job_misses_no_slot(cluster):
    line = "x" * 199
    loud = {"command": f"yes {line} | head -n 500000", "output": {"keep": "100MB", "forward": True}}
    cluster.write({"loud": loud, "tick": {"every": "1s", "command": "true"}}, lease="3s")
    site = Site(cluster)
    wait_for(lambda: cluster.runs("tick"))
    lease, expected = site.node.lease()["_id"], hashlib.sha256(f"{line}\n".encode() * 500_000).digest()
    ours = [psutil.Process(site.node.pid), site.node.descendants()[0]]

    def peak(pid):
        with open(f"/proc/{pid}/status") as status:
            return int(status.read().partition("VmHWM:")[2].split()[0]) * 1024

    site.read("/api/jobs")
    before = [peak(each.pid) for each in ours]
    site.run("loud")
    with site.stream("GET", "/api/jobs/loud/output") as answer:
        assert hashlib.sha256(answer.read()).digest() == expected
    with subprocess.Popen([*CRONCE, "logs", "loud"], env=cluster.env, stdout=subprocess.PIPE) as cli:
        digest = hashlib.sha256(cli.stdout.read(99_000_000))
        assert peak(cli.pid) < 80 * 2**20
        digest.update(cli.stdout.read())
    assert digest.digest() == expected
    wait_for(lambda: site.node.log_file.read_bytes().count(b'"output"') == 500_000, 180, interval=2)
    assert max(peak(each.pid) - was for each, was in zip(ours, before, strict=True)) < 30 * 2**20
    assert site.node.lease()["_id"] == lease
    assert cluster.runs("tick", state={"$nin": ["succeeded", "running"]}) == []


@pytest.mark.slow
def test_on_a_narrow_link_a_loud_job_costs_neither_the_lease_nor_its_lock(cluster, client):
    loud = {"command": "head -c 30000000 /dev/urandom | base64", "output": {"keep": "100MB"}}
    cluster.write({"loud": loud, "tick": {"every": "2s", "command": "true"}}, lease="10s")
    proxy = cluster.proxy()
    node = cluster.start("a", proxy=proxy)
    lease = node.lease()["_id"]
    proxy.narrow(2_000_000)
    assert client.wait(client.trigger("loud"), 60)["state"] == "succeeded"
    ticks = len(cluster.runs("tick"))
    wait_for(lambda: len(cluster.runs("tick", state="succeeded")) >= ticks + 10, 90)
    assert 0 < cluster.db.outputs.count_documents({}) < 300
    assert node.lease()["_id"] == lease and not cluster.runs(state={"$in": ["lost", "missed"]})
    proxy.heal()
    assert len(client.logs("loud")) == 40_000_000 + -(-40_000_000 // 76)
