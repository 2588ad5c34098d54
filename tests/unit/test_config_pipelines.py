"""The keys for joins, exit codes and runs side by side: what is published, and what is refused."""

import time
from itertools import islice, takewhile

import pytest

from cronce.config.job import as_written
from cronce.config.lineage import after_mistakes
from cronce.config.load import load_config
from cronce.config.problems import InvalidConfig
from cronce.schedule.slots import Schedule


@pytest.fixture
def load(tmp_path):
    def load(defaults="", earlier=None, **jobs):
        """The first job is on line 3. Those that run nothing else run a command."""
        lines = [f"defaults: {{command: run, {defaults}}}", "jobs:"]
        lines += [f"  {name}: {{{keys}}}" for name, keys in jobs.items()]
        (tmp_path / "cronce.yaml").write_text("\n".join(lines))
        return load_config(tmp_path, {}, earlier)

    return load


@pytest.fixture
def mistakes(load):
    def mistakes(*arguments, **jobs):
        with pytest.raises(InvalidConfig) as caught:
            load(*arguments, **jobs)
        return [f"{problem.place.line}: {problem.message}" for problem in caught.value.problems]

    return mistakes


@pytest.mark.parametrize(
    ("keys", "published"),
    [
        ("after: a", {"after": "a"}),
        ("after: [a]", {"after": "a"}),
        ("after: [b, a]", {"after": ["b", "a"]}),
        ("each_node: true", {"each_node": True, "fans_out": True}),
        ("each_node: false, for_each: [1]", {"fans_out": True}),
        ("each_node: true, batch: 1", {"each_node": True, "fans_out": True}),
        ("exit_codes: {24: succeed}, max_parallel: 3", {}),
        ("overlap: Allow", {"overlap": "allow"}),
        ("overlap: allow, max_parallel: 3", {"overlap": "allow", "max_parallel": 3}),
    ],
)
def test_what_is_published(load, keys, published):
    job = load(a="", b="after: a", c=keys).jobs["c"]
    assert job.spec.published == {"schedule": {"timezone": "UTC"}, **published}


def test_exit_codes_are_numbers_and_words_in_any_case(load):
    keys = load(a="exit_codes: {0: Skip, '024': SUCCEED, 255: fail}").jobs["a"].keys
    assert keys.exit_codes == {0: "skip", 24: "succeed", 255: "fail"}


def test_a_default_reaches_only_the_jobs_that_it_suits(load):
    config = load(
        "starting: 2027-01-08, exit_codes: {24: succeed}",
        a="every: 1d",
        b="schedule: '@daily', call: 'app:run'",
        c="after: a, http: 'http://localhost'",
    )
    assert [(job.rules.schedule.starting, job.keys.exit_codes) for job in config.jobs.values()] == [
        ("2027-01-08T00:00:00", {24: "succeed"}),
        (None, None),
        (None, None),
    ]
    assert config.warnings == []


@pytest.mark.parametrize(
    ("keys", "mistake"),
    [
        ("after: [a,\n nightli]", "5: after 'nightli': no such job. Did you mean 'nightly'?"),
        ("after: [a,\n a]", "5: after 'a': it is named twice"),
        ("after: [a,\n nightly]", "5: `after` forms a cycle (nightly -> nightly)"),
        ("after: [a,\n {b: c}]", "5: after: must be text"),
        ("after: 'a, b'", "4: after 'a, b': no such job. Put several in brackets"),
        ("after: []", "4: after: must name a job"),
        ("exit_codes: {1: skip,\n 256: fail}", "5: exit_codes '256': must be one whole number from 0 to 255"),
        ("exit_codes: {-1: fail}", "4: exit_codes '-1': must be"),
        ("exit_codes: {1-3: fail}", "4: exit_codes '1-3': must be"),
        ("exit_codes: {1.0: fail}", "4: exit_codes '1.0': must be"),
        ("exit_codes: {skip: fail}", "4: exit_codes 'skip': must be"),
        ("exit_codes: {1: skip,\n 01: fail}", "5: exit_codes '01': the code 1 is given twice"),
        ("exit_codes: {1: skip,\n 2: ok}", "5: exit_codes.2 'ok': must be 'succeed', 'skip' or 'fail'"),
        ("exit_codes: [0, 24]", "4: exit_codes: must be a mapping, as in {24: succeed"),
        ("call: 'app:run', exit_codes: {1: skip}", "4: `exit_codes` has no effect without `command`"),
        ("schedule: '@daily', starting: 2027-01-08", "4: `starting` has no effect without `every`"),
        ("each_node: Yes, for_each: [1]", "4: `each_node` does not go with `for_each`"),
        ("each_node: true, batch: 2", "4: `each_node` does not go with `batch`"),
        ("each_node: true, overlap: allow", "4: `each_node` does not go with `overlap: allow`"),
        ("overlap: ALLOW, for_each: [1]", "4: `overlap: allow` does not go with `for_each`"),
        ("overlap: allow, after: a, same_node: true", "4: `overlap: allow` does not go with `same_node`"),
        ("overlap: allow, lock: db", "4: `overlap: allow` does not go with `lock`"),
    ],
)
def test_a_mistake_has_its_line_and_its_value(mistakes, keys, mistake):
    [found] = mistakes(a="", nightly=keys)
    assert found.startswith(mistake)


def test_a_clash_with_a_default_is_told_at_the_job(mistakes):
    [found] = mistakes("overlap: allow", a="lock: db")
    assert found.startswith("3: `overlap: allow` does not go with `lock`")


def test_a_job_has_up_to_a_thousand_parents(load, mistakes):
    roots = {f"r{n}": "every: 1h" for n in range(1001)}
    assert len(load(**roots, z=f"after: [{', '.join(list(roots)[1:])}]").jobs["z"].keys.after) == 1000
    [found] = mistakes(**roots, z=f"after: [{', '.join(roots)}]")
    assert "at most 1,000" in found


def test_a_cycle_through_a_later_parent_is_told_once(mistakes):
    [found] = mistakes(a="", b="after: [a,\n d]", c="after: b", d="after: [a, c]", e="after: [d, a]")
    assert found.startswith("5: `after` forms a cycle (b -> d -> c -> b)")


BERLIN = ", timezone: Europe/Berlin"
SAME = [
    ("schedule: '@daily'", "schedule: '0 0 * * *', jitter: 5m"),
    ("schedule: '@daily'", "schedule: '0 0 0 ? * * *', enabled: false"),
    ("schedule: '0 8 * * mon-fri'" + BERLIN, "schedule: '0 0 8 ? * 2-6', dialect: quartz" + BERLIN),
    ("schedule: ['0 1 * * 1', '0 2 * * 7']", "schedule: ['0 2 * * Sunday', '0 1 * * MON']"),
    ("schedule: ['0 1 * * 1', '0 1 * * 2']", "schedule: '0 1 * * 1,2'"),
    ("schedule: ['0 1 5 * *', '0 2 5 * *']", "schedule: '0 1-2 5 * *'"),
    ("schedule: ['0 1 5 * *', '0 1 * * 5']", "schedule: '0 1 5 * 5'"),
    ("schedule: '@daily', timezone: US/Eastern", "schedule: '@daily', timezone: america/new_york"),
    ("schedule: '0 * * * 1'", "schedule: '0 0-23 * * 1', timezone: Etc/GMT"),
    ("every: 15m", "schedule: '*/15 * * * *'"),
    ("every: 1d", "schedule: '0 3 * * *', timezone: Etc/GMT-3"),
    ("every: 1h", "every: 60m" + BERLIN),
    ("every: 2w, starting: 2027-01-08", "every: 14d, starting: '2027-01-08T00:00:00'"),
    ("every: 5h, starting: 2027-01-08", "every: 5h, starting: 2027-01-08 01:00" + BERLIN),
    (
        "every: 1d, skip_on: [2027-01-02..2027-01-04, holidays: de]",
        "every: 1d, skip_on: [holidays: DE, 2027-01-04, {from: 2027-01-02, to: 2027-01-03}]",
    ),
]
DIFFERENT = [
    ("schedule: '@daily'", "schedule: '@hourly'"),
    ("schedule: '@daily'", "schedule: '@daily'" + BERLIN),
    ("schedule: '@daily'", ""),
    ("schedule: '0 * * * *'" + BERLIN, "schedule: '0 0-23 * * *'" + BERLIN),
    ("schedule: '0 0 8 * * 2'", "schedule: '0 0 8 * * 2', dialect: quartz"),
    ("schedule: '0 1 */2 * 5'", "schedule: '0 1 1-31/2 * 5'"),
    ("every: 25m", "schedule: '*/25 * * * *'"),
    ("every: 1h", "schedule: '5 * * * *'"),
    ("every: 1h", "every: 1h, skip_on: 2027-01-02"),
    ("every: 1h, skip_on: 2027-01-02", "every: 1h, skip_on: 2027-01-02" + BERLIN),
    ("every: 1d", "every: 1d, starting: 2027-01-08"),
    ("every: 2w, starting: 2027-01-08", "every: 2w, starting: 2027-01-15"),
    ("every: 1d, starting: 2027-01-08", "every: 1d, starting: 2027-01-08 01:00" + BERLIN),
]


def slots(job):
    """Those of 2027, or enough of them for an hourly job to meet both changes of the clocks."""
    coming = islice(as_written(job.keys).slots_after(1798761600), 8000)
    return list(takewhile(lambda slot: slot < 1830297600, coming))


@pytest.mark.parametrize(("one", "other"), SAME)
def test_roots_with_the_same_slots_join(load, one, other):
    jobs = load(a=one, b=other, c="after: b", d="after: [a, c]").jobs
    assert slots(jobs["a"]) == slots(jobs["b"])


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_roots_with_other_slots_do_not(load, mistakes, one, other):
    jobs = load(a=one, b=other).jobs
    assert slots(jobs["a"]) != slots(jobs["b"])
    [found] = mistakes(a=one, b=other, c="after: b", d="after: [a,\n c]", e="after: [d, b]")
    assert found.startswith("7: after 'c': it cannot join 'a', since 'c' descends from 'b', which")


def test_the_refusal_says_what_each_root_does(mistakes):
    assert mistakes(a="every: 2w, starting: 2027-01-08", b="schedule: '@daily'", c="after: [a, b]") == [
        "5: after 'b': it cannot join 'a', since 'b' runs at '@daily' in UTC and 'a' runs every 14d starting "
        "2027-01-08T00:00:00 in UTC; give 'a' and 'b' the same schedule, or have both follow one job"
    ]


def test_roots_without_a_schedule_join_only_with_themselves(load, mistakes):
    assert load(a="", b="after: a", c="after: a", d="after: [b, c, a]").warnings == []
    [found] = mistakes(a="", b="", c="after: [a, b]")
    assert "'b' has no schedule and 'a' has no schedule" in found


def test_a_root_with_a_mistake_brings_no_second_one(mistakes):
    [found] = mistakes(a="every: 1h", b="every: often", c="after: [a, b]")
    assert "'often'" in found


def test_a_join_that_a_reload_keeps_is_checked_against_its_edited_root(load, mistakes):
    earlier = load(a="every: 1h", b="every: 1h", c="after: [a, b]")
    assert load("", earlier, a="every: 2h", b="every: 2h", c="after: [a, b]").jobs["c"] is earlier.jobs["c"]
    [found] = mistakes("", earlier, a="every: 1h", b="every: 2h", c="after: [a,\n b]")
    assert found.startswith("6: after 'b': it cannot join")


@pytest.mark.parametrize(("last", "found"), [((), 0), (("0",), 1)])
def test_the_longest_ladder_of_joins_is_checked_in_linear_time(last, found):
    parents = {str(n): (str(n + 1), str(n + 2)) for n in range(99_998)} | {"99998": (), "99999": last}
    began = time.process_time()
    assert len(list(after_mistakes(parents, lambda _: Schedule(every=60)))) == found
    assert time.process_time() - began < 10


def test_a_follower_that_names_no_zone_has_its_first_parents_also_after_a_reload(load):
    followers = {"c": "after: [b, own]", "b": "after: a", "own": "after: a, timezone: UTC", "d": "after: own"}
    first = load(**followers, a="every: 1d, timezone: Asia/Tokyo")
    second = load(earlier=first, **followers, a="every: 1d")
    assert [job.zone for job in first.jobs.values()] == ["Asia/Tokyo"] * 2 + ["UTC"] * 2 + ["Asia/Tokyo"]
    assert {job.zone for job in second.jobs.values()} == {"UTC"}
    assert first.jobs["c"].definition == second.jobs["c"].definition
