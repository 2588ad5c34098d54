"""What `diff` finds, against another configuration and against what a cluster publishes."""

import json
from datetime import UTC, datetime

import pytest

from cronce.cli.changes import as_json, as_text
from cronce.config.changes import against_draft, against_published
from cronce.config.load import load_config, load_draft
from cronce.config.variables import Variables
from cronce.model.spec import Definition, Spec
from cronce.operations.review import Holdings

NOW = datetime(2027, 3, 1, tzinfo=UTC).timestamp()
SECRET = "hunter2"
ON_NODES = {"TOKEN": SECRET, "HOOK": f"json://localhost/{SECRET}", "N": "7", "CRON": "0 5 * * *"}


@pytest.fixture
def compare(tmp_path):
    def compare(old, new, how, environment=()):
        """Each is the inside of `jobs`."""
        for name, jobs in {"old": old, "new": new}.items():
            (tmp_path / name).write_text(f"defaults: {{command: run}}\njobs: {{{jobs}}}")
        variables = Variables(dict(environment), may_be_unset=True)
        draft = load_draft(tmp_path / "new", variables)
        if how == "file":
            return against_draft(draft, load_draft(tmp_path / "old", variables), NOW)
        published = {
            name: Definition(
                name,
                job.definition,
                job.keys.description,
                Spec.of(json.loads(json.dumps(job.spec.published))),
            )
            for name, job in load_config(tmp_path / "old", ON_NODES).jobs.items()
        }
        return against_published(draft, published, NOW)

    return compare


def lines(changes):
    return [line.strip() for line in as_text(changes, {}, all_keys=True)]


either_way = pytest.mark.parametrize("how", ["file", "cluster"])
UNSTORED = "in keys that MongoDB does not hold, such as `command` or `env`, or that use variables"


@either_way
@pytest.mark.parametrize("environment", [{}, ON_NODES, {"N": "1", "CRON": "@daily"}])
def test_the_same_yaml_is_no_change_whatever_the_variables_are_here(compare, how, environment):
    jobs = (
        "a: {schedule: '${CRON}', retries: '${N:-2}', notify: {to: '${HOOK}'}, run_on: gpu},"
        "b: {every: '${N}d', starting: 2027-01-01, lock: 'x-${TOKEN}'}"
    )
    assert lines(compare(jobs, jobs, how, environment)) == ["No job changes."]


@either_way
def test_jobs_are_added_removed_and_renamed(compare, how):
    old = "gone: {retries: 1}, was: {every: 1h, ping: 'http://h/${TOKEN}'}, same: {}"
    new = "fresh: {}, now: {every: 1h, ping: 'http://h/${TOKEN}'}, same: {}"
    assert lines(compare(old, new, how)) == [
        *("+ fresh", "+ now (renamed from was)", "next slot: 2027-03-01T01:00:00Z"),
        *("- gone", "- was (renamed to now)", "Jobs: 2 added, 2 removed, 0 changed."),
    ]


@pytest.mark.parametrize(
    ("old", "new", "by_file", "by_cluster"),
    [
        (
            "schedule: 0 2 * * *",
            "schedule: 0 3 * * *",
            ["schedule: 0 2 * * * -> 0 3 * * *", "next slot: 2027-03-01T02:00:00Z -> 2027-03-01T03:00:00Z"],
            None,
        ),
        (
            "every: 1h",
            "every: 1h, enabled: false",
            ["enabled: (not set) -> false", "next slot: 2027-03-01T01:00:00Z -> none"],
            None,
        ),
        ("retries: 2, retry_delay: 1m", "retries: 2", ["retry_delay: 1m -> (not set)"], None),
        ("timeout: 1h", "timeout: 2h", ["timeout: 1h -> 2h"], [UNSTORED]),
        (
            "env: {A: x, B: y}",
            "env: {A: z, C: y}",
            ["env.A: changed", "env.B: removed", "env.C: added"],
            [UNSTORED],
        ),
        ("limits: {nice: 1}", "limits: {nice: 2}", ["limits.nice: 1 -> 2"], [UNSTORED]),
        ("retries: 1", "retries: '${N}'", ["retries: 1 -> ${N}"], [UNSTORED]),
        ("schedule: '${CRON}'", "schedule: '${CRON}', retries: 1", ["retries: (not set) -> 1"], None),
        (
            "notify: {to: '${HOOK}', events: [failure]}",
            "notify: {to: '${HOOK}', events: [success]}",
            ['notify.events: ["failure"] -> ["success"]'],
            None,
        ),
    ],
)
def test_a_change_names_its_keys_and_the_slot_that_moves(compare, old, new, by_file, by_cluster):
    for how, expected in {"file": by_file, "cluster": by_cluster or by_file}.items():
        assert lines(compare(f"a: {{{old}}}", f"a: {{{new}}}", how))[:-1] == ["~ a", *expected]


@either_way
@pytest.mark.parametrize(
    "keys",
    [
        f"command: 'login {SECRET}', stdin: {SECRET}, env: {{A: {SECRET}}}, ping: 'http://h/{SECRET}'",
        f"call: 'a:b', args: {{a: {{{SECRET}: 1}}}}, for_each: {{command: 'ls {SECRET}'}}",
        f"http: {{url: 'http://h/{SECRET}', headers: {{A: {SECRET}}}, body: {{{SECRET}: 1}}}}",
        f"notify: {{to: 'json://h/{SECRET}'}}, for_each: [{SECRET}], secrets: {{A: {{file: {SECRET}}}}}",
        "description: '${TOKEN}', lock: '${TOKEN}', run_on: '${TOKEN}', cwd: '${TOKEN}'",
    ],
)
def test_no_secret_and_no_filled_value_is_shown(compare, how, keys):
    for old, new in ((keys, ""), ("", keys)):
        changes = compare(f"a: {{{old}}}", f"a: {{{new}}}", how, ON_NODES)
        assert [each.job for each in changes.changed] == ["a"]
        assert SECRET not in f"{lines(changes)} {as_json(changes, {})}"


@pytest.mark.parametrize(
    ("held", "fixes"),
    [
        (
            Holdings(tasks=2, set_aside=2),
            ["2 tasks set aside, which no node will run; first retry its messages"],
        ),
        (Holdings(tasks=3, set_aside=2), ["1 task, which no node will run; let them end", "a --queued`"]),
        (Holdings(paused=True, tasks=1), ["it is paused", "resume it and let them end"]),
    ],
)
def test_tasks_that_never_end_are_not_to_be_waited_for(compare, held, fixes):
    [removed] = as_json(compare("a: {}", "", "file"), {"a": held})["removed"]
    assert all(fix in warning for fix, warning in zip(fixes, removed["warnings"], strict=True))


@pytest.mark.parametrize(
    ("old", "new", "how"), [("a", "b", "changed"), ("", "b", "added"), ("a", "", "removed"), ("a", "a", None)]
)
def test_another_mongo_uri_is_named_without_its_value(tmp_path, old, new, how):
    def draft(host):
        (tmp_path / "cronce.yaml").write_text(f"jobs:\nmongo_uri: {host and f'mongodb://u:{SECRET}@{host}'}")
        return load_draft(tmp_path / "cronce.yaml", Variables({}))

    assert lines(against_draft(draft(new), draft(old), NOW))[:-1] == [f"setting mongo_uri: {how}"] * bool(how)
