"""What was on a node in a range of time."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from cronce.model.claim import Ended
from cronce.model.listing import Filter
from cronce.model.run import Ending, RunState
from cronce.operations.timeline import timeline
from cronce.store import timeline as stored
from tests.model.builders import claim
from tests.store.records import asking, at, ids, items_of, record, walk

HOUR = 3600


async def ran(store, name, seconds, took):
    """As a node of today records it."""
    ended = Ended(
        claim(run_id=name, claimed_at=at(seconds).timestamp()),
        Ending(RunState.SUCCEEDED, at(seconds + took)),
        announced=False,
    )
    await store.runs.finish([ended], datetime.now(UTC) + timedelta(days=1))


def test_it_goes_by_start_and_end_and_heeds_the_filters(cluster):
    cluster.db.runs.insert_many(
        [
            record("over.1", -20, 5),
            record("reaches-in.1", -5, 6),
            record("of-release-1.1", -HOUR, 3 * HOUR, job="backup"),
            record("goes-on.1", -9 * HOUR, None, node="b"),
            record("backfill.1", 10, slot=at(-99 * HOUR), key="k"),
            record("fan.1", 20, 30, total=1),
            *items_of("fan.1", 1, 21, state="failed"),
            record("skipped.0", 30, node=None, started_at=None, state="skipped"),
            record("reaches-out.1", 59, 60),
            record("later.1", 61, slot=at(30)),
        ]
    )
    whole = ["reaches-out.1", "fan.1-00000.1", "backfill.1", "reaches-in.1", "of-release-1.1", "goes-on.1"]

    async def ask(store):
        async def shown(**filters):
            found = await timeline(store, Filter(start=at(0), end=at(60), **filters), 6)
            assert (found.since, found.until, found.next) == (at(0), at(60), None)
            return ids(found.runs)

        assert await shown() == whole
        assert await shown(job="backup") == ["of-release-1.1"]
        assert await shown(node="b") == await shown(states=("running",)) == ["goes-on.1"]
        assert await shown(key="k") == ["backfill.1"]
        assert await shown(states=("failed",), node="a") == ["fan.1-00000.1"]
        assert await shown(states=("failed",), items=False) == []
        to_now = await timeline(store, Filter(start=at(200)), 6)
        assert ids(to_now.runs) == ["of-release-1.1", "goes-on.1"]
        assert abs(to_now.until - datetime.now(UTC)) < timedelta(minutes=1)

    asking(cluster, ask)


def test_a_run_of_any_length_shows_however_many_began_after_it(cluster, monkeypatch):
    monkeypatch.setattr(stored, "_UNMARKED", 3)
    monkeypatch.setattr(stored, "_UNMARKED_OF_THE_PRESENT", 3)
    cluster.db.runs.insert_many(record(f"brief.{n}", -0.5, 0.1) for n in range(20))
    lengths = [2, 7.9, 8, 63, 64, 65, 3 * HOUR, 400 * 24 * HOUR]

    async def ask(store):
        for took in lengths:
            await ran(store, f"in-{took}.1", 0.01 - took, took)
            await ran(store, f"out-{took}.1", -0.01 - took, took)
        return await timeline(store, Filter(start=at(0), end=at(HOUR)), 50)

    assert ids(asking(cluster, ask).runs) == [f"in-{took}.1" for took in lengths]
    assert cluster.db.runs.count_documents({"lasted_under": {"$exists": True}}) == 2 * len(lengths[2:])


@pytest.mark.parametrize("apart", [0, 10])
def test_too_many_are_shown_page_by_page_and_a_long_run_on_each(cluster, apart):
    cluster.db.runs.insert_many(docs := [record(f"brief-{n:02}.1", 100 + n * apart) for n in range(50)])

    async def ask(store):
        await ran(store, "backup.1", -HOUR, 3 * HOUR)
        return await walk(partial(timeline, store, Filter(start=at(0), end=at(HOUR)), 20))

    pages = asking(cluster, ask)
    assert [name for page in pages for name in ids(page.runs)[:-1]] == [doc["_id"] for doc in docs[::-1]]
    assert [page.runs[-1].id for page in pages] == ["backup.1"] * 3
    assert [page.since for page in pages] == [at(100 + 30 * apart), at(100 + 10 * apart), at(0)]
    assert pages[0].until == at(HOUR)
    for page in pages:
        assert all(run.started_at < page.until and run.finished_at > page.since for run in page.runs)
