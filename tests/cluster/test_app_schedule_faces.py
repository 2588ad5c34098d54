"""Setting and seeing schedules, by the clients and the command line."""

import asyncio
import inspect
import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import cronce
from tests.support.cluster import Cluster

JOBS = ("report", "listed", "strict", "filed", "awaited", "gone")
FAR = datetime(2300, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def cluster(mongod):
    with Cluster(mongod) as cluster:
        cluster.allow_new_features()
        cluster.write({job: {"command": "cat"} for job in JOBS})
        cluster.start("a").stop()
        cluster.write({job: {"command": "cat"} for job in JOBS[:-1]})
        cluster.start("a")
        yield cluster


def test_the_commands_set_show_and_remove_a_schedule(cluster):
    line = ("schedule", "report", "$c.42", "--cron", "0 0 9 1 1 ? 2090-2095", "--timezone", "asia/tokyo")
    assert "Its next slot is 2090-01-01T00:00:00Z" in cluster.cli(*line, "--payload", '{"id": 42}').stdout
    assert "already scheduled" in cluster.cli(*line, "--payload", '{"id":42}').stdout
    assert cluster.json("schedule", "report", "once", "--at", "2090-06-01 02:00+02:00") == {"changed": 1}

    first, _ = cluster.json("schedules", "report")
    assert first == {
        "job": "report",
        "key": "$c.42",
        "next_slot": "2090-01-01T00:00:00Z",
        "payload": {"id": 42},
        "cron": "0 0 9 1 1 ? 2090-2095",
        "timezone": "Asia/Tokyo",
        **dict.fromkeys(("every", "at", "dialect", "problem")),
    }
    (status,) = (row for row in cluster.json("status") if row["job"] == "report")
    assert (status["schedule"], status["next_slot"]) == ("2 schedules", "2090-01-01T00:00:00Z")
    assert "2 schedules; their next slot is 2090-01-01T00:00:00Z" in cluster.cli("why", "report").stdout
    slots = [slot[:10] for slot in cluster.json("next", "report", "-n", 3)]
    assert slots == ["2090-01-01", "2090-06-01", "2091-01-01"]
    assert cluster.json("next", "report", "--key", "$c.42", "--after", "2094-06-01") == [
        "2095-01-01T00:00:00Z"
    ]
    assert "09:00:00 JST" in cluster.cli("next", "report").stdout

    assert [cluster.json("unschedule", "report", "$c.42")["removed"] for _ in range(2)] == [True, False]
    assert cluster.cli("next", "report", "--key", "$c.42", check=False).returncode == 2


def test_schedules_can_be_searched_and_paged(client):
    keys = ["a.c", "ABC", "abd", "listed", "x\n.*"]
    client.schedule_many("listed", ({"key": key, "at": FAR} for key in keys))

    def found(**options):
        return [row["key"] for row in client.schedules("listed", **options)]

    assert (found(), found(offset=1, limit=2)) == (sorted(keys), sorted(keys)[1:3])
    searches = [found(search=text) for text in ("ab", "a.c", ".*", "LIST")]
    assert searches == [["ABC", "abd"], ["a.c"], ["x\n.*"], ["listed"]]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"cron": "61 * * * *"}, r"cron '61 \* \* \* \*'.*61"),
        ({"cron": "0 0 30 2 *"}, "never fires"),
        ({"cron": "0 0 0 1 1 ? 2001"}, "never fires"),
        ({"cron": ["@daily"]}, "`cron` must be text"),
        ({"cron": "@daily", "dialect": "vixie"}, "dialect 'vixie'"),
        ({"cron": "@daily", "timezone": "Europe/Berlim"}, "Did you mean 'Europe/Berlin'"),
        ({"every": "500ms"}, "whole number of seconds"),
        ({"every": True}, "whole number of seconds"),
        ({"every": "often"}, "every 'often': not a duration"),
        ({"at": FAR.replace(tzinfo=None)}, "has no zone"),
        ({"at": "soon"}, "at 'soon': write a time"),
        ({"at": FAR, "every": 1}, "only one of"),
        ({}, "give one of"),
        ({"every": 1, "payload": "x" * 2**18}, "over the limit of 256 KiB"),
        ({"every": 1, "key": "k" * 513}, "1 to 512 characters"),
        ({"every": 1, "key": {"$ne": ""}}, "must be text"),
        ({"every": 1, "key": "\ud800"}, "not valid Unicode"),
        ({"every": 1, "zone": "UTC"}, "'zone' is no field"),
        ({"every": 1, "key": "good"}, "entry 1 has this key too"),
    ],
)
def test_a_bad_entry_is_named_and_nothing_is_stored(client, entry, words):
    with pytest.raises(cronce.UsageError, match=f"nothing was stored.*\nentry 2.*{words}"):
        client.schedule_many("strict", [{"key": "good", "at": FAR}, {"key": "bad"} | entry])
    assert client.schedules("strict") == []


def test_an_unknown_job_is_refused(client):
    for call in (lambda: client.schedule("repot", "k", every=1), lambda: client.unschedule("repot", "k")):
        with pytest.raises(cronce.NotFoundError, match="Did you mean 'report'"):
            call()


def test_a_file_is_stored_whole_or_not_at_all(cluster):
    lines = [json.dumps({"key": key, "at": "2300-01-01T09:00", "timezone": "Asia/Tokyo"}) for key in "ab"]
    (cluster.folder / "good.jsonl").write_text("\r\n\r\n".join(lines), encoding="utf-8-sig", newline="")
    for bad in ('{"key": "c"}', "{"):
        refused = cluster.cli("schedule", "filed", "--file", "-", input=f"{lines[0]}\n\n{bad}", check=False)
        assert (refused.returncode, "standard input:3" in refused.stderr) == (2, True)
        assert "nothing was stored" in refused.stderr
    assert cluster.json("schedules", "filed") == []
    assert [cluster.json("schedule", "filed", "--file", "good.jsonl")["changed"] for _ in range(2)] == [2, 0]
    assert {row["at"] for row in cluster.json("schedules", "filed")} == {"2300-01-01T00:00:00Z"}


def test_forget_says_how_many_schedules_it_removes(cluster, client):
    client.schedule_many("gone", [{"key": f"{n}", "every": timedelta(weeks=5200)} for n in range(2500)])
    assert "removed 2,500 schedules" in cluster.cli("forget", "gone").stdout
    assert cluster.db.schedules.count_documents({"job": "gone"}) == 0


def test_a_known_key_is_told_of(cluster):
    cluster.cli("enqueue", "strict", "--key", "k")
    assert "already seen the key 'k'" in (said := cluster.cli("enqueue", "strict", "--key", "k").stdout)
    assert "schedule --at" in said


@pytest.mark.parametrize(("fold", "hour"), [(0, 5), (1, 6)])
def test_a_time_that_the_clocks_repeat_goes_by_its_fold(client, fold, hour):
    aware = datetime(2090, 11, 5, 1, 30, fold=fold, tzinfo=ZoneInfo("America/New_York"))
    client.schedule("awaited", "fold", at=aware.replace(tzinfo=None), timezone="America/New_York")
    assert client.schedules("awaited", "fold")[0]["next_slot"].hour == hour
    assert not client.schedule("awaited", "fold", at=aware)


def test_a_subclass_that_replaces_enqueue_many_gets_single_messages_too():
    class Fake(cronce.Client):
        def enqueue_many(self, job, payloads, *, group=None, keys=None, delay=0):
            return keys

    assert Fake("mongodb://127.0.0.1:1").enqueue("job", key="k") == "k"


def test_the_async_client_has_the_methods_of_the_blocking_one():
    def methods(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(each) for name, each in found if not name.startswith("_")}

    assert methods(cronce.AsyncClient) == methods(cronce.Client)
    assert all(
        inspect.iscoroutinefunction(getattr(cronce.AsyncClient, name)) for name in methods(cronce.Client)
    )


def test_the_async_client_serves_any_loop_and_blocks_none(cluster):
    client = cronce.AsyncClient(cluster.uri)

    async def use(payload):
        never = asyncio.create_task(client.wait(await client.enqueue("awaited", delay=3600)))
        run = await client.wait(await client.enqueue("awaited", payload), 60)
        assert never.cancel()
        with pytest.raises(cronce.NotFoundError):
            await client.why("nothing")
        return run["output"], await client.schedule("awaited", "key", at=FAR)

    async def use_and_close():
        async with client:
            return await use(2)

    assert [asyncio.run(use(1)), asyncio.run(use_and_close())] == [("1", True), ("2", False)]
