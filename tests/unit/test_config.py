"""What a valid configuration means."""

import gc
import tracemalloc
from pathlib import Path

import pytest

from cronce.config.files import find_config, fingerprint
from cronce.config.load import load_config
from cronce.config.problems import InvalidConfig
from cronce.config.tree import Bare, Map
from cronce.config.uri import configured_uri
from cronce.errors import ConfigError

JOB = "jobs:\n  a:\n    command: run\n"
CALL = "jobs:\n  a:\n    call: app:run\n"


@pytest.fixture
def load(tmp_path):
    def load(text, **environment):
        path = tmp_path / "cronce.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, environment)

    return load


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")],
)
def test_encodings_and_line_ends_give_the_same_jobs(load, encoding, mark, newline):
    text = (
        "jobs:\n  café:\n    command: |\n      one\n      two\n  備份: {command: x}\n  हिन्दी: {command: x}\n"
    )
    expected = {name: job.definition for name, job in load(text).jobs.items()}
    jobs = load((mark + text.replace("\n", newline)).encode(encoding)).jobs
    assert list(jobs) == ["café", "備份", "हिन्दी"]
    assert {name: job.definition for name, job in jobs.items()} == expected


@pytest.mark.parametrize("value", ["no", "0755", "12:30", "1.10", "1e3", "null", "~", "2027-03-01", ""])
def test_environment_values_stay_as_written(load, value):
    assert load(f"{JOB}    env:\n      V: {value}\n").jobs["a"].keys.env == {"V": value}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("timeout: 1h30m", 5400),
        ("timeout: 90", 90),
        ("drift_guard: auto", None),
        ("drift_guard: 0", 0),
        ("enabled: no", False),
        ("cwd: ~", "~"),
        ("cwd: null", None),
        ("run_on: gpu", ("gpu",)),
        ("schedule: 0,30 * * * *", ("0,30 * * * *",)),
        ("skip_on: {holidays: DE-BY}", ("holidays:DE-BY",)),
        (
            "skip_on: [2027-12-24, {from: 2028-01-01, to: 2028-01-06}]",
            ("2027-12-24", "2028-01-01..2028-01-06"),
        ),
    ],
)
def test_values_are_read(load, line, expected):
    assert getattr(load(f"{JOB}    {line}\n").jobs["a"].keys, line.split(":")[0]) == expected


def test_arguments_have_the_types_of_json(load):
    keys = (
        load(CALL + "    args: {n: 3, f: 1.5, t: true, z: null, q: '3', c: no, m: 0755, l: [1]}\n")
        .jobs["a"]
        .keys
    )
    assert keys.args == {"n": 3, "f": 1.5, "t": True, "z": None, "q": "3", "c": "no", "m": "0755", "l": [1]}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("a${SET}b", "a1b"),
        ("${UNSET:-x y}", "x y"),
        ("${EMPTY:-x}", "x"),
        ("${EMPTY}", ""),
        ("$${UNSET} $${UNSET-x} $SET $$", "${UNSET} ${UNSET-x} $SET $$"),
        ("${NESTED}", "${SET}"),
    ],
)
def test_variables_are_filled_once(load, written, expected):
    config = load(f"{JOB}    env:\n      V: '{written}'\n", SET="1", EMPTY="", NESTED="${SET}")
    assert config.jobs["a"].keys.env == {"V": expected}


def test_commands_keep_their_variables(load):
    keys = (
        load("jobs:\n  a:\n    command: echo ${X%y}\n    for_each:\n      command: ls ${X}\n").jobs["a"].keys
    )
    assert (keys.command, keys.for_each.command) == ("echo ${X%y}", "ls ${X}")


def test_nodes_with_different_secrets_agree_on_a_job_and_publish_none(load):
    text = JOB + "    env:\n      TOKEN: ${TOKEN}\n"
    one, other = (load(text, TOKEN=token).jobs["a"] for token in ("first", "second"))
    assert one.definition == other.definition != load(JOB).jobs["a"].definition
    assert "first" not in repr(one.spec.published)


def test_a_job_overrides_merges_and_removes_defaults(load):
    jobs = load(
        "defaults: {every: 5m, command: run, timeout: 1m, env: {A: a, B: b}}\n"
        "jobs:\n"
        "  plain:\n"
        "  own: {schedule: '@daily', call: 'app:run', timeout: null, env: {B: c}}\n"
    ).jobs
    plain, own = jobs["plain"].keys, jobs["own"].keys
    assert (plain.every, plain.command, plain.timeout) == (300, "run", 60)
    assert (own.every, own.command, own.timeout, own.env) == (None, None, None, {"A": "a", "B": "c"})


def test_a_long_chain_of_merges_is_not_deep(load):
    chain = "".join(f"x-{n}: &m{n} {{<<: *m{n - 1}, retries: {n}}}\n" for n in range(1, 200))
    keys = load(f"x-0: &m0 {{command: run}}\n{chain}jobs:\n  a: {{<<: *m199}}\n").jobs["a"].keys
    assert (keys.command, keys.retries) == ("run", 199)


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        (["schedule: 0 0 0 1 1 ? 2001"], "in the past"),
        (["schedule: 0 0 1 1 *", "skip_on: {holidays: DE}"], "takes away every coming slot"),
        (["schedule: '*/90 * * * *'"], "use `every`"),
        (["schedule: 0 0 8 ? * 1"], "read as Monday"),
    ],
)
def test_doubtful_schedules_load_with_a_warning(load, lines, warning):
    [problem] = load(JOB + "".join(f"    {line}\n" for line in lines)).warnings
    assert warning in problem.message
    assert (problem.job, problem.place.line) == ("a", 3 + len(lines))


def test_the_files_of_a_folder_make_one_configuration(tmp_path):
    (tmp_path / "a.yaml").write_text(JOB)
    (tmp_path / "b.yml").write_text("defaults: {retries: 2}\njobs:\n  b: {command: run, after: a}\n")
    (tmp_path / "empty.yaml").write_text("# Nothing yet.\n")
    (tmp_path / ".#a.yaml").write_text("[")
    (tmp_path / "notes.txt").write_text("[")
    assert {name: job.keys.retries for name, job in load_config(tmp_path).jobs.items()} == {"a": 2, "b": 2}


def test_a_missing_configuration_points_to_init(tmp_path):
    for path in (tmp_path, tmp_path / "absent.yaml"):
        with pytest.raises(ConfigError, match="cronce init"):
            load_config(path)


def test_the_file_comes_before_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CRONCE_CONFIG", raising=False)
    Path("config").mkdir()
    assert find_config() is None
    Path("config/a.yaml").write_text(JOB)
    assert find_config() == Path("config")
    Path("cronce.yaml").write_text(JOB)
    assert find_config() == Path("cronce.yaml")


def test_the_fingerprint_follows_a_new_file(tmp_path):
    before = fingerprint(tmp_path)
    (tmp_path / "a.yaml").write_text(JOB)
    assert fingerprint(tmp_path) != before


def test_the_uri_is_read_despite_mistakes_in_jobs(tmp_path, monkeypatch):
    path = tmp_path / "cronce.yaml"
    path.write_text("mongo_uri: mongodb://${DB_HOST}/shop\njobs:\n  a: {cron: x}\n")
    monkeypatch.setenv("DB_HOST", "db")
    assert configured_uri(path) == "mongodb://db/shop"
    monkeypatch.delenv("DB_HOST")
    with pytest.raises(InvalidConfig, match="DB_HOST"):
        configured_uri(path)


def test_the_usual_uri_variable_may_be_unset(load, monkeypatch):
    monkeypatch.delenv("CRONCE_MONGO_URI", raising=False)
    assert configured_uri(load("mongo_uri: ${CRONCE_MONGO_URI}\n" + JOB).path) is None


def test_a_loaded_job_is_small_and_keeps_none_of_the_yaml_alive(load):
    def tree_parts():
        gc.collect()
        containers = gc.get_objects()
        return sum(type(part) in (Map, Bare) for part in [*containers, *gc.get_referents(*containers)])

    job = "  j{}:\n    schedule: 0 3 * * *\n    call: app:run\n    env: {{A: b}}\n    args: {{a: [b]}}\n"
    load(JOB)
    before = tree_parts()
    tracemalloc.start()
    config = load("jobs:\n" + "".join(map(job.format, range(1000))))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / len(config.jobs) < 5000
    assert tree_parts() <= before
