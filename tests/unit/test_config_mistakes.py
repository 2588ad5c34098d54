"""Bad input: every mistake at once, each with its place, its job, the value and the fix."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cronce.config import limits
from cronce.config.load import load_config
from cronce.config.models import JobKeys
from cronce.config.problems import InvalidConfig

JOB = "jobs:\n  a:\n    command: run\n"
SECRET = "hunter2"


@pytest.fixture
def refusal(tmp_path):
    def refusal(text, **other_files):
        for name, content in {"a": text, **other_files}.items():
            (tmp_path / f"{name}.yaml").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        with pytest.raises(InvalidConfig) as caught:
            load_config(tmp_path, {"PASSWORD": SECRET})
        return caught.value

    return refusal


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("timout: 5s", ["'timout'", "Did you mean 'timeout'?"]),
        ("cron: '* * * * *'", ["'cron'", "Did you mean 'schedule'?"]),
        ("environment: {A: b}", ["'environment'", "Did you mean 'env'?"]),
        ("concurrencyPolicy: Forbid", ["Did you mean 'overlap'?"]),
        ("zzz: 1", ["'zzz'", "The keys here are"]),
        ("for_each: {shard: 2}", ["Did you mean 'shards'?"]),
        ("command: again", ["duplicate key 'command'", "line 3"]),
        ("schedule: */5 * * * *", ['"*/5 * * * *"']),
        ("schedule: * * * * *  # often", ['"* * * * *"']),
        ("schedule: */5 8,20 * * 5#2\r", ['"*/5 8,20 * * 5#2"']),
        ("schedule: @daily", ['"@daily"']),
        ("schedule: ['0 1 * * *', @daily]", ['"@daily"']),
        ("schedule: [*/5 * * * *]", ['"*/5 * * * *"']),
        ("schedule: [0,30 * * * *]", ["'0'", "quote an expression that holds a comma"]),
        ("schedule: 0 0 30 2 *", ["'0 0 30 2 *'", "never fires"]),
        ("schedule: 0 24 * * *", ["'24'", "0 to 23"]),
        ("schedule: '@reboot'", ["systemd"]),
        ("timezone: Europe/Berln", ["'Europe/Berln'", "Did you mean 'Europe/Berlin'?"]),
        ("timezone: new york", ["Did you mean 'America/New_York'?"]),
        ("description: ${API_TOKEN}", ["${API_TOKEN} is not set", "${NAME:-default}"]),
        ("description: ${PASSWORD:?needed}", ["PASSWORD", "only a shell knows"]),
        ("timeout: 5 minutes", ["'5 minutes'", "5m"]),
        ("every: 500ms", ["'500ms'", "whole number of seconds"]),
        ("retries: -1", ["'-1'", "greater than or equal to 0"]),
        ("overlap: queue", ["'queue'", "'wait'"]),
        ("enabled: maybe", ["'maybe'", "true or false"]),
        ("shell: ''", ["must not be empty"]),
        ("env: [A=b]", ["NAME: value"]),
        ("skip_on: 24.12.2027", ["'24.12.2027'", "2027-12-24"]),
        ("notify: json://localhost", ["under `to`"]),
        ("notify: {to: 'json://localhost', events: [fail]}", ["'fail'", "'failure'"]),
        ("call: app:run", ["both `command` and `call`"]),
        ("when: failure", ["without `after`"]),
        ("after: b", ["'b'", "no such job"]),
        ("after: a", ["cycle (a -> a)"]),
        ("description: a: b", ["not valid YAML", "quote values"]),
        ('description: "open', ["not valid YAML"]),
        ("description: !!python/name:os.system", ["tags are not supported"]),
        ("args: " + "[" * 60 + "]" * 60, ["50 levels"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_in_a_job_names_its_place_value_and_fix(refusal, line, words):
    [problem] = refusal(f"{JOB}    {line}\n").problems
    assert "a.yaml:4: job 'a': " in str(problem)
    assert [word for word in words if word not in str(problem)] == []


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "no `jobs:` key"),
        ("job:\n  a: {command: run}\n", 1, "Did you mean 'jobs'?"),
        ("jobs:\n  - name: a\n", 1, "must be a mapping"),
        ("jobs:\n  a: run\n", 2, "a job must be a mapping"),
        ("jobs:\n  a:\n", 2, "nothing to run"),
        ("jobs:\n  a/b: {command: run}\n", 2, "rename it"),
        (JOB + "  a:\n    command: run\n", 4, "job 'a': duplicate job, first on line 2"),
        (JOB + "\tretries: 1\n", 4, "spaces, not tabs"),
        ("jobs:\n  a:\n    command:\xa0run\n", 2, "no-break spaces"),
        (JOB + "    retries:\xa01\n    timeout: 5s\n", 4, "no-break spaces"),
        (f"```yaml\n{JOB}```\n", 1, "Markdown"),
        (JOB + "---\n" + JOB, 5, "second YAML document"),
        (JOB + "cluster: {lease: 1s}\n", 4, "at least 3s"),
        (JOB + "mongo_uri: ${DATABASE}\n", 4, "${DATABASE} is not set"),
        ("0 1 * * * backup\n", 1, "cronce import"),
        ("*/5 * * * * backup\n", 1, "cronce import"),
        (JOB.encode() + b"# caf\xe9\n", 4, "save the file as UTF-8"),
        (b"\xef\xbb\xbf#\n\xe9\n", 2, "0xe9"),
        (JOB + "# \0\n", 4, "control character"),
    ],
)
def test_a_mistake_in_a_file_names_its_line_and_fix(refusal, text, line, words):
    [problem] = refusal(text).problems
    assert problem.place.line == line
    assert words in str(problem)


def test_an_abbreviation_gets_no_lookalike_zone(refusal):
    assert "Did you mean" not in str(refusal(JOB + "    timezone: CEST\n"))


def test_all_mistakes_are_reported_at_once(refusal):
    error = refusal(
        "jobs:\n"
        "  a:\n"
        "    schedule:\n"
        "      - @daily\n"
        "      - */5 * * * *\n"
        "    command: run\n"
        "    tz: UTC\n"
        "  b: {command: run, after: c, retries: many}\n"
        "  c: {command: run, after: b}\n",
        b="jobs:\n  a: {command: run}\n  d: {command: run, after: cc}\n",
    )
    found = [(problem.place.file[-6], problem.place.line, problem.job) for problem in error.problems]
    assert found == [
        *[("a", 4, "a"), ("a", 5, "a"), ("a", 7, "a"), ("a", 8, "b"), ("a", 8, "b")],
        *[("b", 2, "a"), ("b", 3, "d")],
    ]
    assert "cycle (b -> c -> b)" in str(error)


@pytest.mark.parametrize("default", ["timezone: Mars", "schedule: often", "env: {A: '${UNSET}'}", "tz: UTC"])
def test_a_mistake_under_defaults_is_reported_once(refusal, default):
    jobs = "".join(f"  {name}: {{command: run, env: {{B: c}}}}\n" for name in "abc")
    [problem] = refusal(f"defaults:\n  {default}\njobs:\n{jobs}").problems
    assert (problem.place.line, problem.job) == (2, None)


@pytest.mark.parametrize(
    "line",
    [
        *(f"env:\n      PASSWORD: {sign}{SECRET}" for sign in "!*&@%`'[{"),
        f"env: PASSWORD={SECRET}",
        f"env: [PASSWORD={SECRET}]",
        f"http: ftp://user:{SECRET}@localhost",
        f"notify: {{to: 'nothing://{SECRET}'}}",
        f"cwd: mongodb://user:{SECRET}@localhost: x",
        f"timeout: mongodb://user:{SECRET}@localhost",
        "timeout: ${PASSWORD}",
    ],
)
def test_no_password_is_shown(refusal, line):
    assert SECRET not in str(refusal(f"{JOB}    {line}\n"))


def aliases(levels):
    nested = "".join(f"x-{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, levels))
    return "x-0: &l0 [a, a, a, a, a, a, a, a, a, a]\n" + nested


def test_an_alias_bomb_is_refused_where_it_passes_the_limit(refusal):
    [problem] = refusal(aliases(30) + JOB).problems
    assert problem.place.line == 7
    assert "aliases" in problem.message


def test_bombs_do_not_get_through_in_several_files(refusal):
    assert "5,000,000 values" in str(refusal(JOB, **dict.fromkeys("bcdef", aliases(6))))


def test_bombs_do_not_get_through_as_defaults(refusal):
    jobs = "".join(f"  j{number}:\n" for number in range(1000))
    error = refusal(f"{aliases(4)}defaults: {{call: 'a:b', args: {{a: *l3}}}}\njobs:\n{jobs}")
    assert "`defaults` copied to every job" in str(error)


def test_aliases_do_not_get_round_the_depth_limit(refusal):
    chain = "".join(f"x-{n}: &l{n} [*l{n - 1}]\n" for n in range(1, 2000))
    assert "50 levels" in str(refusal("x-0: &l0 []\n" + chain + JOB))


def test_reading_stops_at_the_first_job_too_many(refusal):
    jobs = "".join(f"  j{number}:\n" for number in range(limits.MAX_JOBS + 5))
    [problem] = refusal(f"jobs:\n{jobs}").problems
    assert problem.place.line == 100_002
    assert "over 100,000 jobs" in problem.message


def test_an_overlong_list_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LIST", 3)
    assert "job 'a': a list of over 3 entries" in str(refusal(JOB + "    for_each: [1, 2, 3, 4]\n"))


def test_an_oversized_file_is_refused_unparsed(tmp_path):
    with (tmp_path / "a.yaml").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InvalidConfig, match="over 64 MiB"):
        load_config(tmp_path)


def test_a_flood_of_mistakes_is_cut_short(refusal):
    error = refusal("jobs:\n" + "".join(f"  j{number}:\n" for number in range(300)))
    assert len(error.problems) == 300
    assert str(error).endswith("... and 100 more")


KEYS = st.sampled_from([*JobKeys.model_fields, "url", "to", "items", "shards", "holidays", "from", "<<"])
VALUES = st.recursive(
    st.sampled_from(
        ["a", "1", "-1", "''", "~", "1e999", "5m", "a:b", "'@daily'", "'${X}'", '"\\0"', "http://h"]
    ),
    lambda inner: st.one_of(
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]"),
        st.dictionaries(KEYS, inner, max_size=2).map(lambda d: f"{{{', '.join(map(': '.join, d.items()))}}}"),
    ),
    max_leaves=4,
)
LINES = st.lists(st.tuples(KEYS, VALUES).map(": ".join), max_size=2).map(", ".join)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(defaults=LINES, own=LINES)
def test_any_value_under_any_key_loads_or_is_refused_with_a_place(tmp_path_factory, defaults, own):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(f"defaults: {{command: run, {defaults}}}\njobs:\n  a: {{{own}}}\n")
    try:
        assert list(load_config(path, {}).jobs) == ["a"]
    except InvalidConfig as error:
        assert {problem.place.line for problem in error.problems} <= {1, 3}
