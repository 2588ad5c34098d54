"""Without the nodes' environment, an unset variable is no mistake, and the other mistakes still are."""

import pytest

from cronce.config import models
from cronce.config.load import load_draft
from cronce.config.problems import InvalidConfig
from cronce.config.variables import Variables

MAPPINGS = {"args", "env", "secrets", "exit_codes", "limits", "output", "for_each", "notify"}


@pytest.fixture
def draft(tmp_path):
    def draft(keys, top=""):
        lines = "".join(f"    {line}\n" for line in keys.split("; "))
        (tmp_path / "cronce.yaml").write_text(f"defaults: {{command: run}}\njobs:\n  a:\n{lines}{top}")
        return load_draft(tmp_path / "cronce.yaml", Variables({"SET": "soon"}, may_be_unset=True))

    return draft


@pytest.mark.parametrize("key", sorted(models.JobKeys.model_fields.keys() - MAPPINGS))
def test_any_key_may_be_an_unset_variable(draft, key):
    needs = {"worker": "call: 'a:b'", "when": "after: b", "same_node": "after: b", "starting": "every: 1h"}
    config = draft(f"{key}: ${{UNSET}}; {needs.get(key, '')}", "  b: {}\n").config
    assert list(config.jobs) == ["a", "b"]


@pytest.mark.parametrize(
    ("keys", "top"),
    [
        ("http: {url: 'https://h:${PORT}/', method: '${M}', headers: {A: '${T}'}}", ""),
        ("notify: {to: ['${SLACK}', 'mailto://${USER}'], events: '${E}', output: '${O}'}", ""),
        ("limits: {memory: '${M}MB', nice: '${N}'}; output: {keep: '${K}'}", ""),
        ("secrets: {A: {file: '${DIR}/a'}}; env: {B: '${B}'}; exit_codes: {1: '${C}'}", ""),
        ("for_each: {shards: '${N}'}", ""),
        ("every: 1h; skip_on: [{holidays: '${LAND}'}, '${DAY}']", ""),
        ("schedule: ['@daily', '0 ${HOUR} * * *']; jitter: 5m", ""),
        ("schedule: 0 0 9 ? * 6L; dialect: ${D}", ""),
        ("every: 1d; timezone: ${TZ}; starting: 2027-01-08T09:00+01:00", ""),
        ("retries: ${N}; retry_delay: 1m", ""),
        ("schedule: ${S}", "  b: {schedule: '@daily'}\n  c: {after: [a, b]}\n"),
        ("after: ${P}", "  b: {schedule: '@daily'}\n  c: {after: [a, b]}\n"),
        ("user: x", "mongo_uri: ${DB}\ncluster: {lease: '${L}'}\npython: {wrap: '${W}'}\n"),
    ],
)
def test_what_depends_on_one_is_neither_refused_nor_warned_of(draft, keys, top):
    assert draft(keys, top).config.warnings == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("timeout: ${SET}", "not a duration"),
        ("timeout: ${UNSET:-soon}", "not a duration"),
        ("timeout: ${UNSET:?needed}", "only a shell knows"),
        ("timout: ${UNSET}", "Did you mean 'timeout'?"),
        ("timeout: ${UNSET}; retries: many", "retries 'many'"),
        ("limits: {memory: '${UNSET}', nice: 99}", "limits.nice '99'"),
        ("limits: ${UNSET}", "must be a mapping"),
        ("env: ${UNSET}", "must be a mapping"),
        ("notify: {to: ['${UNSET}', nonsense]}", "not an Apprise URL"),
        ("schedule: ['${UNSET}', '61 * * * *']", "the minute is '61'"),
        ("every: ${UNSET}; schedule: '@daily'", "does not go with"),
        ("ping: ${UNSET}; after: nobody", "no such job"),
    ],
)
def test_other_mistakes_are_found(draft, keys, words):
    with pytest.raises(InvalidConfig) as caught:
        draft(keys)
    [problem] = caught.value.problems
    assert words in problem.message


def test_an_include_that_depends_on_one_is_left_out_with_a_warning(draft):
    [warning] = draft("after: elsewhere", "include: ${STAGE}.yaml\n").config.warnings
    assert "include '${STAGE}.yaml' is not read" in warning.message
