"""What a run is told of its zone, its key and its parents."""

import json
import resource

import pytest

from tests.support.sickness import limited
from tests.support.supervised import Supervised, printed

BOTH_KINDS = pytest.mark.parametrize("kind", ["", "_async"], ids=["def", "async def"])
NEW = ("KEY", "LOCAL_DATE", "PARENT", "PARENTS", "PARENTS_FILE", "RESULT")
FULL = [1] * (32 * 1024 - 1)
SAVE = """
printf %s "$CRONCE_PARENT" > one
printf %s "$CRONCE_PARENTS" > all
cat "${CRONCE_PARENTS_FILE:-/dev/null}" > file
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("facts")


@pytest.fixture(scope="module")
def here(folder):
    jobs = {name: {"call": f"endings:{name}"} for name in ("describe", "describe_async")}
    jobs["light"] = {"call": "endings:describe", "worker": "fresh"}
    jobs |= {"save": {"command": SAVE}, "env": {"command": "env"}}
    jobs["count"] = {"command": 'wc -c < "$CRONCE_PARENTS_FILE"'}
    with pytest.MonkeyPatch.context() as patch:
        for name in NEW:
            patch.setenv(f"CRONCE_{name}", "the node's own")
        here = Supervised(folder, jobs)
    with here:
        yield here


def parent(job, **fields):
    told = {"run_id": f"{job}.1", "job": job, "state": "succeeded", "counts": {}, "failed_items": []}
    return told | {"payload": None} | fields


def named(*parents):
    return {each["job"]: each for each in parents}


@pytest.fixture
def told(here, folder):
    """What a command finds in `CRONCE_PARENT`, `CRONCE_PARENTS` and the file."""

    def run(**facts):
        here.printed("save", **{name: json.dumps(value) for name, value in facts.items()})
        return [json.loads((folder / name).read_text() or "null") for name in ("one", "all", "file")]

    return run


@BOTH_KINDS
def test_a_function_is_told_and_the_next_one_is_not(here, kind):
    parents = named(parent("b", result=[1, 2]), parent("a", run_id=None, state="missed"))
    facts = {"timezone": "America/New_York", "key": "order-7", "parents": json.dumps(parents)}
    first = json.loads(here.run(f"describe{kind}", **facts).result)
    assert (first["local_slot"], first["key"]) == ("2027-02-28T21:30:00-05:00", "order-7")
    assert (first["first"], list(first["results"].items())) == ("b", [("b", 6), ("a", 4)])
    assert first["date"] == (None if kind else "2027-02-28")

    second = json.loads(here.run(f"describe{kind}").result)
    assert (second["pid"], second["local_slot"]) == (first["pid"], "2027-03-01T02:30:00+00:00")
    assert (second["key"], second["first"], second["results"]) == (None, None, {})
    left = [name for name in NEW if f"CRONCE_{name}" in second["variables"]]
    assert (left, second["date"]) == (([], None) if kind else (["LOCAL_DATE"], "2027-03-01"))


def test_a_worker_imports_no_zones_for_a_job_in_utc(here):
    assert json.loads(here.run("light").result)["has_zones"] is False


def test_a_command_is_told_its_date_and_its_key_unless_no_variable_can_hold_that(here):
    told = here.printed("env", timezone="Pacific/Honolulu", key="$(id) é").splitlines()
    assert {"CRONCE_LOCAL_DATE=2027-02-28", "CRONCE_KEY=$(id) é"} <= set(told)
    told = here.printed("env", key="a\0b")
    assert "CRONCE_KEY" not in told
    assert "the node's own" not in told


class TestParents:
    def test_a_single_parent_comes_in_both_forms_and_as_release_1_spelt_it(self, told, folder):
        whole = parent("a", payload="é", result=None)
        assert told(parent=parent("a", payload="é")) == [whole, {"a": whole}, None]
        assert '"state": "succeeded"' in (folder / "one").read_text()

    def test_payloads_make_way_first_and_a_full_result_arrives(self, told):
        whole = parent("a", result=FULL, payload="x" * 200_000, failed_items=["y" * 32_000])
        cut = whole | {"payload": None}
        assert told(parents=named(whole)) == [cut, named(cut), named(whole)]

    def test_then_the_largest_results_do(self, told):
        parents = named(parent("a", result=FULL), parent("b", result=1), parent("c", result=FULL[9:]))
        cut = parents | {"a": parent("a", result=None)}
        assert told(parents=parents) == [parents["a"], cut, parents]

    def test_a_thousand_are_only_in_the_file_or_the_context(self, here, told):
        parents = named(*(parent(f"extract-from-the-warehouse-{n}", result="x" * 2000) for n in range(1000)))
        assert told(parents=parents) == [next(iter(parents.values())), None, parents]
        assert len(json.loads(here.run("describe", parents=json.dumps(parents)).result)["results"]) == 1000

    def test_a_file_that_is_too_large_fails_the_job_and_no_room_at_all_the_node(self, here):
        text = json.dumps(named(parent("a", payload="x" * 200_000, result=None)), separators=(",", ":"))
        assert int(printed(here.run("count", parents=text))) == len(text)
        with limited(here.process, resource.RLIMIT_FSIZE, 100_000):
            assert "does not fit in the temporary folder" in here.run("count", parents=text).reason
        with limited(here.process, resource.RLIMIT_FSIZE, 0):
            assert here.run("count", parents=text).unstarted
