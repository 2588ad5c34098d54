"""A job's lines as they were written, and nothing else of the file."""

import asyncio
import json
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from cronce.config import tree
from cronce.config.excerpts import Excerpt
from cronce.config.load import load_config
from cronce.node.origin import Loaded
from cronce.node.session import reload

FILE = """\
mongo_uri: mongodb://admin:hunter2@db/cronce  # Zürich 🕰
defaults:
  retries: 2  # twice

jobs:
  before: {command: other}
  # gone:
  #   command: other
  backup:  # nightly
    schedule: '30 2 * * *'

    # Größe 🗜
    command: |
      dump "$TARGET"
        # no comment
    env: {TOKEN: "${TOKEN}"}  # filled
    # timeout: 1h

    # Far below.
  # About the next.
  later:
    command: other
"""
BACKUP = """\
backup:  # nightly
  schedule: '30 2 * * *'

  # Größe 🗜
  command: |
    dump "$TARGET"
      # no comment
  env: {TOKEN: "${TOKEN}"}  # filled
  # timeout: 1h"""


@pytest.fixture(params=[tree._Loader, yaml.SafeLoader], ids=["libyaml", "python"])
def load(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "_Loader", request.param)

    def load(content):
        (tmp_path / "cronce.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / "cronce.yaml", {"TOKEN": "s3cret"})

    return load


def texts(config, job="a"):
    return [part.text for part in config.written(job).parts]


@pytest.mark.parametrize(
    "saved",
    [
        FILE.encode(),
        FILE.rstrip().encode(),
        FILE.replace("\n", "\r\n").encode(),
        FILE.replace("\n", "\r").encode(),
        FILE.encode("utf-8-sig"),
        ("\ufeff" + FILE).encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + FILE).encode("utf-16-be"),
    ],
    ids=["plain", "unended", "crlf", "cr", "bom", "two boms", "utf-16", "utf-16-be"],
)
def test_a_job_is_shown_as_written_however_its_file_was_saved(load, saved):
    config = load(saved)
    assert config.written("backup").definition == config.jobs["backup"].definition
    assert config.written("backup").parts == [
        Excerpt("cronce.yaml", 9, BACKUP, False),
        Excerpt("cronce.yaml", 2, "defaults:\n  retries: 2  # twice", True),
    ]
    assert texts(config, "before")[0] == "before: {command: other}"
    assert texts(config, "later")[0] == "later:\n  command: other"
    assert config.written("gone") is None


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("jobs: {z: {command: z}, a: {command: x}, b: {command: y}} # all", ["a: {command: x}"]),
        ("{jobs: {a: {command: [x, '}']}}, mongo_uri: mongodb://db}", ["a: {command: [x, '}']}"]),
        (
            "jobs: {\n  a: {\n    command: x\n  }, # mine\n  b: {command: y}}",
            ["a: {\n  command: x\n}, # mine"],
        ),
        ("jobs: {\n  a: {command: x}, b: {command: y} # of b\n}", ["a: {command: x}"]),
        ("jobs: {\n  b: {command: y}, a: {command: x} # of both\n}", ["a: {command: x}"]),
        ('jobs:\n  "\\x61":\n    command: x\n  b: {command: y}', ['"\\x61":\n  command: x']),
        ("jobs:\n  'a':\n    command:\n    - x\n    - y\n  # b", ["'a':\n  command:\n  - x\n  - y"]),
        ("jobs:\n  a:\n    command: >+\n      x\n\n\n  b: {command: y}", ["a:\n  command: >+\n    x"]),
        (
            "jobs:\n  a:\n    command: x\n      y\n    cwd:\n  b: {command: y}",
            ["a:\n  command: x\n    y\n  cwd:"],
        ),
        ("jobs:\n  a:\n    command: x\n  # b:\n    # command: y", ["a:\n  command: x"]),
        ("jobs:\n  a: {command: x} # mine\u2028mongo_uri: mongodb://db", ["a: {command: x} # mine"]),
        ("---\njobs:\n  a:\n    command: x\n...\n# end", ["a:\n  command: x"]),
        ("defaults: {command: x}\njobs:\n  a:\n  b:", ["a:", "defaults: {command: x}"]),
        ("defaults:\njobs:\n  a: {command: x}", ["a: {command: x}"]),
    ],
)
def test_an_excerpt_ends_where_its_job_does(load, content, expected):
    assert texts(load(content)) == expected


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_gives_only_the_job(tmp_path, indent):
    job = {"command": ["echo", 'é", "b": {']}
    whole = {"mongo_uri": "mongodb://db", "jobs": {"z": {"command": "z"}, "a": job, "b": {"command": "y"}}}
    (tmp_path / "cronce.yaml").write_text(json.dumps(whole, indent=indent))
    assert texts(load_config(tmp_path)) == ['"a": ' + json.dumps(job, indent=indent)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "x-c: &c\n  command: x  # why\nx-d: &d {cwd: /}\njobs:\n  a:\n    <<: *c\n  b: {<<: [*c, *d]}",
            ["a:\n  <<: *c", "x-c: &c\n  command: x  # why"],
        ),
        ("jobs:\n  b: &b {command: x}\n  a: *b\n  c: *b", ["a: *b", "b: &b {command: x}"]),
        (
            "jobs:\n  b:\n    command: &x x\n    cwd: /\n  a: {command: *x}",
            ["a: {command: *x}", "command: &x x"],
        ),
        ("x-l: [&x x, &y y]\njobs: {a: {command: *y}}", ["a: {command: *y}", "&y y"]),
        ("x-1: &x old\nx-2: &x x\njobs: {a: {command: *x}}\nx-3: &x new", ["a: {command: *x}", "x-2: &x x"]),
        ("x-1: &x x\nx-2: &c {command: *x}\njobs: {a: *c}", ["a: *c", "x-1: &x x", "x-2: &c {command: *x}"]),
        (
            "x-c: &c {command: &x x}\njobs: {a: {<<: *c, stdin: *x}}",
            ["a: {<<: *c, stdin: *x}", "x-c: &c {command: &x x}"],
        ),
        ("jobs: {a: {command: &x x, stdin: *x}}", ["a: {command: &x x, stdin: *x}"]),
        ("defaults: &d {command: x}\njobs: {a: *d}", ["a: *d", "defaults: &d {command: x}"]),
        (
            "x-d: &d {command: x}\ndefaults: *d\njobs: {a: {}}",
            ["a: {}", "defaults: *d", "x-d: &d {command: x}"],
        ),
        ("x-j: &j {a: {command: x}, b: {command: y}}\njobs: *j", ["a: {command: x}"]),
        ("x-j: &j {a: {command: x}, b: {command: y}}\njobs: {<<: *j}", ["a: {command: x}"]),
        ("x-j: &j {a: {command: old}}\njobs: {<<: *j, a: {command: x}}", ["a: {command: x}"]),
        ("jobs: {<<: [{a: {command: x}}, {b: {command: y}}]}", ["a: {command: x}"]),
        (
            "x-t: &t {mongo_uri: db, defaults: {cwd: /}, jobs: {a: {call: 'm:f'}}}\n<<: *t",
            ["a: {call: 'm:f'}", "defaults: {cwd: /}"],
        ),
    ],
)
def test_aliases_bring_their_anchored_lines_once(load, content, expected):
    assert texts(load(content)) == expected


@pytest.mark.parametrize(
    ("above", "env", "expected"),
    [
        ("mongo_uri: &u mongodb://db # or mongodb://old", "{U: *u}", "<mongo_uri, not shown>"),
        ("x-u: &u mongodb://db\nmongo_uri: *u", "{U: *u}", "<mongo_uri, not shown>"),
        ("x-e: &e {U: &u mongodb://db, V: v}\nmongo_uri: *u", "*e", "x-e: &e {<mongo_uri, not shown>, V: v}"),
    ],
)
def test_no_alias_shows_the_uri(load, above, env, expected):
    assert texts(load(f"{above}\njobs:\n  a: {{command: x, env: {env}}}"))[1:] == [expected]


def test_a_huge_job_loses_its_middle(load):
    [text] = texts(load(f"jobs:\n  a:\n    stdin: {'x' * 100_000}\n    command: last"))
    assert text.startswith("a:\n  stdin: xxx") and text.endswith("xxx\n  command: last")
    assert "more characters, not shown>" in text and len(text) < 65_000


@pytest.mark.parametrize("is_relative", [False, True])
def test_only_the_defaults_that_reach_a_job_follow_it(tmp_path, monkeypatch, is_relative):
    files = {
        "jobs.yaml": "include: teams/*/\njobs: {top: {command: x}}",
        "settings.yaml": "mongo_uri: mongodb://db\ndefaults: {retries: 1}",
        "teams/data/defaults.yaml": "defaults: {retries: 2}",
        "teams/data/etl.yaml": "jobs:\n  a: {command: x}\ndefaults: {retries: 3}",
        "teams/data/other.yaml": "defaults: {retries: 4}\njobs: {b: {command: x}}",
        "teams/web/site.yaml": "jobs: {c: {command: x}}",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    config = load_config(Path() if is_relative else tmp_path)
    assert config.written("a").parts == [
        Excerpt("teams/data/etl.yaml", 2, "a: {command: x}", False),
        Excerpt("teams/data/etl.yaml", 3, "defaults: {retries: 3}", True),
        Excerpt("teams/data/defaults.yaml", 1, "defaults: {retries: 2}", True),
        Excerpt("settings.yaml", 2, "defaults: {retries: 1}", True),
    ]
    assert texts(config, "c") == ["c: {command: x}", "defaults: {retries: 1}"]
    assert texts(config, "top") == ["top: {command: x}", "defaults: {retries: 1}"]


def test_a_node_shows_what_it_last_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(reload, "_SETTLE", 0)
    monkeypatch.chdir(tmp_path)
    file = Path("cronce.yaml")
    file.write_text("jobs:\n  a: {command: x}")
    reloader = reload.Reloader(Loaded.read(file), Mock(), Mock())

    def after_a_reload():
        asyncio.run(reloader._check())
        return reloader.config().written("a")

    first = reloader.config().written("a")
    file.write_text("jobs:\n  a: {command: broken")
    assert after_a_reload() == first
    file.unlink()
    assert after_a_reload() == first
    file.write_text("\njobs:\n  a: {command: x}  # new")
    assert after_a_reload() == (
        first.definition,
        [Excerpt("cronce.yaml", 3, "a: {command: x}  # new", False)],
    )
