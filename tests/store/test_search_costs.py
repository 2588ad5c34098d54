"""However unlucky a filter is, a page does not read through history. The oldest MongoDB plans alike."""

from dataclasses import replace

import pytest

from cronce.model.listing import Cursor, Filter, Place
from cronce.operations import history
from cronce.operations.paging import Listed, cursor_text
from cronce.operations.timeline import timeline
from cronce.store import history as stored_history
from cronce.store import searches
from cronce.store import timeline as stored_timeline
from tests.store.records import at, items_of, record
from tests.store.test_costs import examined, profiled
from tests.support import servers
from tests.support.cluster import Cluster

MINUTE, SIZE, PAGE = 60, 6000, 10
FAN_OUT = "fan@20260601T120000Z.1"
OLD = {"start": at(500 * MINUTE), "end": at(530 * MINUTE)}
FEW = 400


@pytest.fixture(scope="module", params=[None, servers.OLDEST_VERSION], ids=["newest", "oldest"])
def past(request):
    """`busy` runs on `a`, and before that on `left`. `other` runs on `b`."""
    docs = [
        record(f"busy@{n}.1", n * MINUTE, job="busy", node="left" if n < 1000 else "a") for n in range(SIZE)
    ]
    docs += [record(f"other@{n}.1", n * MINUTE, job="other", node="b") for n in range(SIZE)]
    docs += [record(f"rare@{n}.1", n, job="rare", key="k") for n in range(PAGE)]
    docs += [record(f"failed@{n}.1", n, job="busy", state="failed") for n in range(PAGE)]
    docs += [record(FAN_OUT, 0, 400, job="fan", total=3000), *items_of(FAN_OUT, 3000, 0, job="fan", node="c")]
    docs += items_of("fan@20260602T120000Z.1", 3000, 24 * 60 * MINUTE, job="fan", node="c")
    docs += [record("long.1", 100 * MINUTE, 500 * MINUTE, job="long", lasted_under=32768)]
    with servers.replica_set(version=request.param) as server, Cluster(server) as cluster:
        cluster.db.runs.insert_many(docs)
        yield cluster


@pytest.fixture(autouse=True)
def to_scale(monkeypatch):
    """Fixed amounts of work are made small beside this history, as they are beside a long one."""
    monkeypatch.setattr(searches, "_SAMPLES", (10, 30))
    monkeypatch.setattr(stored_history, "_FEW_ITEMS", 100)
    monkeypatch.setattr(stored_timeline, "_UNMARKED", 20)
    monkeypatch.setattr(stored_timeline, "_UNMARKED_OF_THE_PRESENT", 20)


@pytest.mark.parametrize(
    ("which", "rows"),
    [
        (Filter(), PAGE),
        (Filter(node="left"), PAGE),
        (Filter(node="nobody"), 0),
        (Filter(key="none"), 0),
        (Filter("busy", "left", states=("succeeded",)), PAGE),
        (Filter("busy", "nobody"), 0),
        (Filter("rare", "a"), PAGE),
        (Filter(node="a", key="k"), PAGE),
        (Filter("busy", "a", states=("failed", "timed_out")), PAGE),
        (Filter(node="b", states=("failed",)), 0),
        (Filter(**OLD), PAGE),
        (Filter("busy", "b", **OLD), 0),
    ],
)
def test_a_filter_reads_little_of_history_or_of_the_timeline(past, which, rows):
    page, requests = profiled(past, lambda store: history.page(store, which, PAGE))
    assert len(page.rows) == rows
    assert examined(requests) < FEW
    ranged = replace(which, start=which.start or at(0))
    shown, requests = profiled(past, lambda store: timeline(store, ranged, PAGE))
    assert len(shown.runs) >= rows
    assert examined(requests) < FEW


def test_a_deep_page_reads_as_little_as_the_first(past):
    for backwards in (False, True):
        deep = cursor_text(Listed.RUNS, Cursor(Place(at(2000 * MINUTE), "c"), backwards))
        page, requests = profiled(past, lambda store, c=deep: history.page(store, Filter(), PAGE, c))
        assert page.rows[-1 if backwards else 0].id == ("other@2000.1" if backwards else "busy@2000.1")
        assert 0 < examined(requests) < 50


def test_a_large_fan_out_is_neither_sorted_nor_read_through(past):
    for ask, first in (
        (lambda store: history.page(store, Filter(parent=FAN_OUT), PAGE), f"{FAN_OUT}-02999.1"),
        (lambda store: history.find(store, "fan@2026", PAGE), FAN_OUT),
    ):
        found, requests = profiled(past, ask)
        assert getattr(found, "rows", found)[0].id == first
        assert 0 < examined(requests) < FEW


def test_a_long_run_is_found_without_reading_what_began_after_it(past):
    shown, requests = profiled(past, lambda store: timeline(store, Filter(**OLD), 100))
    assert shown.runs[-1].id == "long.1"
    assert 0 < examined(requests) < FEW


def test_a_busy_job_on_a_node_that_never_ran_it_reads_no_documents(past):
    """It goes through that node's entries. The job's name is matched whole, and as text."""
    for job in ("busy", "othe", "othe."):
        found, requests = profiled(past, lambda store, j=job: store.history.read(Filter(j, "b"), PAGE))
        assert (found, sum(each.get("docsExamined", 0) for each in requests)) == ([], 0)
