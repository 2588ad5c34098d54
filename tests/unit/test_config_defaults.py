"""How `secrets`, `output`, `limits` and `notify` lie over defaults, and what is said of mistakes in them."""

import pytest

from cronce.config.load import load_config
from cronce.config.problems import InvalidConfig

SECRET = "hunter2"
A, B = "json://localhost/a", "json://localhost/b"


@pytest.fixture
def load(tmp_path):
    def load(own, team="", root=""):
        """The job is on line 3 of team.yaml."""
        (tmp_path / "cronce.yaml").write_text(f"defaults: {{{root}}}\ninclude: team.yaml\n")
        (tmp_path / "team.yaml").write_text(f"defaults: {{{team}}}\njobs:\n  a: {{call: 'a:b', {own}}}\n")
        return load_config(tmp_path / "cronce.yaml", {"PASSWORD": SECRET})

    return load


@pytest.mark.parametrize(
    ("root", "team", "own", "written_out"),
    [
        (
            "secrets: {A: {env: A}, B: {env: B}, C: {env: C}}",
            "secrets: {A: {file: a}, B: null}",
            "secrets: {D: {env: D}}",
            "secrets: {A: {file: a}, C: {env: C}, D: {env: D}}",
        ),
        ("secrets: {A: {env: A}}", "", "secrets: {A: null}", ""),
        ("secrets: {A: {env: A}}", "secrets: null", "secrets: {B: {env: B}}", "secrets: {B: {env: B}}"),
        ("env: {A: x, B: y}", "", "secrets: {A: {env: A}}", "env: {B: y}, secrets: {A: {env: A}}"),
        ("secrets: {A: {env: A}}", "", "env: {A: x, B: y}", "env: {B: y}, secrets: {A: {env: A}}"),
        ("secrets: {A: {env: A}}", "", "env: {A: x}, secrets: {A: ~}", "env: {A: x}"),
        ("output: {keep: 1MB}", "output: {forward: true}", "", "output: {keep: 1MB, forward: true}"),
        ("output: {keep: 1MB, forward: true}", "", "output: {keep: null}", "output: {forward: true}"),
        ("limits: {memory: 1GB, nice: 5}", "", "limits: {memory: 2GB}", "limits: {memory: 2GB, nice: 5}"),
        ("limits: {memory: 1GB}", "limits: {memory: null}", "", ""),
        (f"notify: {{to: {A}, events: late}}", "", f"notify: {{to: {B}}}", f"notify: {{to: {B}}}"),
        (f"notify: {{to: {A}, output: no}}", "", f"notify: {{to: {B}}}", f"notify: {{to: {B}, output: no}}"),
        ("notify: {output: no}", f"notify: {{to: {A}}}", "", f"notify: {{to: {A}, output: no}}"),
        (
            "notify: {output: no}",
            "",
            f"notify: {{to: {A}, output: yes}}",
            f"notify: {{to: {A}, output: yes}}",
        ),
        ("notify: {output: no}", "", f"notify: {{to: {A}, output: null}}", f"notify: {{to: {A}}}"),
        ("notify: {output: no}", "", "", ""),
        (f"notify: {{to: {A}, output: no}}", "notify: null", "", ""),
        (f"notify: {{to: {A}, output: no}}", "", "notify: null", ""),
        (
            f"notify: {{to: {A}, output: no}}",
            "notify: null",
            f"notify: {{to: {B}}}",
            f"notify: {{to: {B}, output: no}}",
        ),
        (
            f"notify: {{to: {A}}}",
            "notify: {events: [late]}",
            "notify: {output: no}",
            f"notify: {{to: {A}, events: [late], output: no}}",
        ),
        ("schedule: '@daily', retries: 3", "every: 1h, retries: null", "", "every: 1h"),
        ("every: 1h, starting: 2027-01-01", "", "schedule: '@daily'", "schedule: '@daily'"),
    ],
)
def test_a_job_under_layers_is_the_job_written_out(load, root, team, own, written_out):
    layered, plain = load(own, team, root), load(written_out).jobs["a"]
    assert (layered.jobs["a"].keys, layered.jobs["a"].definition) == (plain.keys, plain.definition)
    assert layered.warnings == []


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ("limits: 200MB", "limits '200MB': must be a mapping, as in {memory: 200MB"),
        ("limits: {memory: 200}", "limits.memory '200': not a size; write it like 500KB"),
        ("limits: {memory: 200KB}", "limits.memory '200KB': no process fits"),
        ("limits: {nice: -5}", "limits.nice '-5': must be greater than or equal to 0"),
        ("limits: {cpu: }", "unknown key 'cpu'. The keys here are memory, nice."),
        ("limits: {mem: 1GB}", "Did you mean 'memory'?"),
        ("memory: 1GB", "Did you mean 'limits'?"),
        ("output: 1MB", "output '1MB': must be a mapping, as in {keep: 10MB"),
        ("output: {keep: 1GB}", "output.keep '1GB': must be at most 100MB"),
        ("output: {foward: true}", "Did you mean 'forward'?"),
        (f"notify: {{to: {A}, output: never}}", "notify.output 'never': must be true or false"),
        ("notify: {output: false}", "notify.to is missing"),
        ("secrets: {X: {path: /a}}", "secrets.X: unknown key 'path'. Did you mean 'file'?"),
        ("secrets: {X: {file: a, env: B}}", "secrets.X: must have exactly one of `file` and `env`"),
        (f"secrets: {{X: {SECRET}}}", "secrets.X: must say where the value is"),
        ("secrets: {X: '${PASSWORD}'}", "secrets.X: must say where the value is"),
        (f"secrets: {{X: {{{SECRET}}}}}", "secrets.X: has a key other than `file` and `env`"),
        (f"secrets: {{X: {{value: {SECRET}}}}}", "secrets.X: has a key other than `file` and `env`"),
        (f"secrets: {{X: {{env: X={SECRET}}}}}", "secrets.X.env: must be the name of a variable"),
        (f"secrets: {{X={SECRET}}}", "secrets: must be the name of a variable"),
        (f"secrets: [X={SECRET}]", "secrets: must be a mapping of names"),
        (f"secrets: {SECRET}", "secrets: must be a mapping of names"),
        (f"ping: hc-ping.com/{SECRET}", "ping: must be a URL"),
        (f"ping: {{url: 'https://hc-ping.com/{SECRET}'}}", "ping: must be text"),
    ],
)
def test_a_mistake_has_its_place_and_fix_and_no_secret(load, own, words):
    with pytest.raises(InvalidConfig) as caught:
        load(own)
    assert "team.yaml:3: job 'a': " in str(caught.value)
    assert words in str(caught.value)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "default", ["limits: {memory: big}", "notify: {output: 7}", "notify: {events: late}"]
)
def test_a_mistake_in_outer_defaults_is_told_once_and_there(load, default):
    with pytest.raises(InvalidConfig) as caught:
        load("limits: {nice: 1}", team="retries: 1", root=default)
    [problem] = caught.value.problems
    assert (problem.place.file[-11:], problem.place.line, problem.job) == ("cronce.yaml", 1, None)


@pytest.mark.parametrize(
    ("own", "team", "words"),
    [
        ("env: {A: x}, secrets: {A: {env: A}}", "", "`env.A` has no effect beside the secret"),
        ("worker: warm, limits: {nice: 1}", "", "`worker` has no effect as `warm` with `limits`"),
        ("worker: warm", "limits: {nice: 1}", "`worker` has no effect as `warm` with `limits`"),
        ("secrets: {A: }", "", "has no effect without a source"),
        ("", "secrets: {A: }", "has no effect without a source"),
        ("limits: {nice: 1}", "worker: warm", None),
        ("worker: fresh, limits: {nice: 1}", "", None),
    ],
)
def test_what_has_no_effect_gets_a_warning(load, own, team, words):
    assert [words in warning.message for warning in load(own, team).warnings] == ([True] if words else [])
