"""Pages of history and of the audit, and finding a run by its id."""

import random
import re
from functools import partial
from itertools import count, product

import pytest

from cronce import UsageError
from cronce.errors import NotFoundError
from cronce.model.listing import Filter
from cronce.model.trail import Actor, Defined, Entry
from cronce.operations import history, trail
from tests.store.records import asking, at, ids, items_of, record, walk, walk_back
from tests.support.cluster import Cluster

FAN_OUT = "fan@20260601T120000Z.1"


def newest_first(docs):
    return [
        doc["_id"] for doc in sorted(docs, key=lambda doc: (doc["recorded_at"], doc["_id"]), reverse=True)
    ]


def joined(pages):
    return [row.id for page in pages for row in page.rows]


def mixed():
    """Few moments for many records, in no order, and some of each sort that a range finds in its own way."""
    draw, docs = random.Random(1), []
    for n in range(300):
        doc = record(f"{draw.getrandbits(40):010x}.1", 600 * draw.randrange(8), job=draw.choice("xy"))
        doc |= {"node": draw.choice("ab"), "state": draw.choice(["succeeded", "failed", "timed_out", "lost"])}
        doc |= draw.choice([{}, {"key": "k"}, {"is_item": True}])
        if n % 5 == 0:
            doc["recorded_at"] = at(9000)
            doc |= {"belated": True} if n % 10 else {"kind": "backfill"}  # Release 1 does not mark these.
        elif n % 13 == 0:
            doc |= {
                "state": "skipped",
                "node": None,
                "count": 3,
                "last_slot": doc["slot"] + (at(1200) - at(0)),
            }
        docs.append(doc)
    return docs


def suits(doc, which):
    return (
        all(getattr(which, field) in (None, doc.get(field)) for field in ("job", "node", "key"))
        and doc["state"] in (which.states or [doc["state"]])
        and (which.items or not doc["is_item"])
        and (which.start is None or doc.get("last_slot", doc["slot"]) >= which.start)
        and (which.end is None or doc["slot"] <= which.end)
    )


@pytest.fixture(scope="module")
def past(mongod):
    with Cluster(mongod) as cluster:
        cluster.db.runs.insert_many(mixed())
        yield cluster


def test_what_was_under_way_in_a_range_is_paged_like_the_rest(cluster):
    stretch = {"attempt": 0, "state": "missed", "node": None, "count": 9, "last_slot": at(120)}
    inside = [
        record("long.1", 10, took=95),
        record("going.1", 20, took=None),
        record("stretch.0", 30, **stretch),
        *(record(f"belated-{n}.1", 150, slot=at(0)) for n in range(5)),
    ]
    outside = [
        record("over.1", 10, took=89),
        record("noted-late.0", 40, took=100, attempt=0, state="missed"),
        record("began-late.1", 201, slot=at(150)),
    ]
    cluster.db.runs.insert_many(inside + outside)

    async def ask(store):
        page = partial(history.page, store, Filter(start=at(100), end=at(200), under_way=True), 3)
        pages = await walk(page)
        return joined(pages), joined(await walk_back(page, pages[-1]))

    assert asking(cluster, ask) == (newest_first(inside),) * 2


def test_every_combination_of_filters_gives_each_of_its_records_once_in_both_directions(past):
    docs = mixed()
    states = [(), ("failed", "timed_out", "skipped"), ("succeeded", "lost")]
    ranges = [(None, None), (at(1200), at(3000))]

    async def ask(store):
        for job, node, key, some, ends in product((None, "x"), (None, "a"), (None, "k"), states, ranges):
            which = Filter(job, node, key, some, *ends, items=node is None)
            page = partial(history.page, store, which, 25)
            pages = await walk(page)
            assert joined(pages) == newest_first(doc for doc in docs if suits(doc, which)) != [], which
            assert pages[0].previous is None
            assert [each.rows for each in await walk_back(page, pages[-1])] == [each.rows for each in pages]

    asking(past, ask)


def test_runs_that_arrive_meanwhile_move_no_page(cluster):
    burst = [record(f"job-{n * 7 % 1000}@20260601T120000Z.1", 0) for n in range(1000)]
    cluster.db.runs.insert_many(burst)
    numbers = count(1)

    def arrive():
        number = next(numbers)
        cluster.db.runs.insert_many([record(f"later.{number}", number), record(f"job-999z.{number}", 0)])

    async def ask(store):
        page = partial(history.page, store, Filter(), 64)
        pages = await walk(page, arrive)
        return pages, await walk_back(page, pages[-1])

    pages, back = asking(cluster, ask)
    assert joined(pages) == newest_first(burst)
    assert joined(back) == newest_first(cluster.db.runs.find())
    assert all(re.fullmatch(r"[\w-]{1,80}", each.next, re.ASCII) for each in pages[:-1])


def test_a_page_whose_neighbours_have_expired_still_leads_somewhere(cluster):
    cluster.db.runs.insert_many(record(f"run.{n}", n) for n in range(6))

    async def ask(store):
        page = partial(history.page, store, Filter(), 2)
        _, second, _ = await walk(page)
        cluster.db.runs.delete_many({"_id": {"$nin": ids(second.rows)}})
        beyond = await page(second.next)
        assert (beyond.rows, beyond.next) == ([], None)
        assert (await page(beyond.previous)).rows == second.rows
        assert (await page(second.previous)).rows == second.rows

    asking(cluster, ask)


def test_history_is_read_where_no_node_has_built_its_indexes(cluster):
    cluster.db.runs.insert_many(docs := mixed())
    which = Filter("x", "a", states=("failed",), start=at(0), end=at(3000))
    pages = asking(cluster, lambda store: walk(partial(history.page, store, which, 5)), prepare=False)
    assert joined(pages) == newest_first(doc for doc in docs if suits(doc, which)) != []


@pytest.mark.parametrize("size", [30, 5200])
def test_a_fan_out_s_items_are_listed_with_all_their_attempts(cluster, size):
    own = items_of(FAN_OUT, size, 0, job="fan")
    own.append(own[3] | {"_id": f"{FAN_OUT}-00003.2", "recorded_at": at(590), "state": "failed", "node": "b"})
    others = items_of(f"{FAN_OUT}0", 20, 600, job="fan") + items_of(
        "fan@20260601T110000Z.1", 20, -5, job="fan"
    )
    cluster.db.runs.insert_many([record(FAN_OUT, 0, 600, job="fan", total=size), *own, *others])

    async def ask(store):
        assert joined(await walk(partial(history.page, store, Filter(parent=FAN_OUT), 2000))) == newest_first(
            own
        )
        for which in (Filter(parent=FAN_OUT, states=("failed",)), Filter(parent=FAN_OUT, node="b")):
            assert ids((await history.page(store, which, 10)).rows) == [own[-1]["_id"]]

    asking(cluster, ask)


def test_a_bad_cursor_or_filter_says_what_to_do(past):
    async def ask(store):
        good = (await history.page(store, Filter(), 1)).next
        for bad in (
            "x",
            "r",
            "rn",
            "rné",
            "rn\0",
            good[:8],
            "a" + good[1:],
            "rx" + good[2:],
            "rn" + "Z" * 9000,
        ):
            with pytest.raises(UsageError, match="no page of this list; leave it out"):
                await history.page(store, Filter(), 1, bad)
        with pytest.raises(UsageError, match=r"'fail' is no state.*'failed'"):
            await history.page(store, Filter(states=("fail",)), 1)
        with pytest.raises(UsageError, match="a node's name must be text"):
            await history.page(store, Filter(node={"$ne": None}), 1)
        with pytest.raises(NotFoundError, match="there is no job 'z'"):
            await history.page(store, Filter("z"), 1)

    asking(past, ask)


def test_a_run_is_found_by_its_id_or_by_the_start_of_it(cluster):
    work, task = FAN_OUT.removesuffix(".1"), "019e8312a00c0ffee1234"
    names = [FAN_OUT, f"{work}.2", "fan@20260602T120000Z.1", f"{task}.1", "nightly-backup@20260601T120000Z.1"]
    cluster.db.runs.insert_many([*(record(name, 0) for name in names), *items_of(FAN_OUT, 50, 0)])
    stored = {"job": "fan", "kind": "retry", "state": "done", "attempt": 2, "work": work}
    cluster.db.tasks.insert_one(
        stored | {"_id": "a-retry-task"} | dict.fromkeys(("slot", "ready_at", "created_at"), at(0))
    )
    expected = {
        f"  {FAN_OUT}\n": [FAN_OUT],
        work: [names[1], FAN_OUT],
        "fan@": [names[2], names[1], FAN_OUT],
        "fan@20260602": [names[2]],
        f"{FAN_OUT}-00007": [f"{FAN_OUT}-00007.1"],
        f"{FAN_OUT}-": [f"{FAN_OUT}-{n:05}.1" for n in (49, 48, 47)],
        task: [f"{task}.1"],
        task[:10]: [f"{task}.1"],
        "a-retry-task": [names[1], FAN_OUT],
    }
    odd = (
        "",
        " ",
        "019",
        "fan",
        "@",
        "nightly-backup",
        "fan@.*",
        "fan@\0",
        "fan@\ud800",
        "é" * 9,
        "f@" * 9000,
    )

    async def ask(store):
        return {text: ids(await history.find(store, text, 3)) for text in (*expected, *odd)}

    assert asking(cluster, ask) == expected | {text: [] for text in odd}


def test_the_audit_is_paged_by_job_action_and_range(cluster):
    actions = ("pause", "trigger", "define")
    entries = [
        Entry(
            f"{n * 7 % 60:03}",
            at(n // 12),
            Actor("ann", "cli"),
            actions[n % 3],
            None if n % 3 == 2 else "xy"[n % 2],
        )
        for n in range(60)
    ]

    async def ask(store):
        for entry in entries:
            await store.trail.begin(entry)
            if entry.action == "define":
                await store.trail.add_jobs(entry, [Defined("x", "digest", "edit")])
        for job, action, (start, end) in product(
            (None, "x"), (None, *actions), ((None, None), (at(1), at(3)))
        ):
            page = partial(trail.page, store, Filter(job, start=start, end=end), 3, action=action)
            expected = [
                each
                for each in sorted(entries, key=lambda each: (each.at, each.id), reverse=True)
                if (job is None or each.job != "y") and action in (None, each.action)
                if start is None or start <= each.at <= end
            ]
            pages = await walk(page)
            assert joined(pages) == joined(await walk_back(page, pages[-1])) == ids(expected) != []
        with pytest.raises(UsageError, match="'paws' is no action"):
            await trail.page(store, Filter(), 3, action="paws")

    asking(cluster, ask)
