"""`include`: which files are read, whose defaults hold, and what is said of mistakes."""

import errno
import os
from pathlib import Path

import pytest

from cronce.config import limits
from cronce.config.load import load_config, load_draft
from cronce.config.patterns import Pattern
from cronce.config.problems import InvalidConfig
from cronce.config.strays import stray_jobs
from cronce.config.variables import Variables
from cronce.errors import ConfigError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def job(name):
    return f"jobs:\n  {name}: {{command: run}}\n"


def load(files, path="cronce.yaml", **options):
    write(files)
    return load_config(Path(path), {"STAGE": "b"}, **options)


def mistakes(files, path="cronce.yaml"):
    with pytest.raises(InvalidConfig) as caught:
        load(files, path)
    return [str(problem) for problem in caught.value.problems]


TREE = {
    "teams/a.yaml": job("a"),
    "teams/b.YML": job("b"),
    "teams/README.md": "not: [yaml",
    "teams/.hidden.yaml": job("hidden"),
    "teams/.git/x.yaml": job("git"),
    "teams/c/jobs.yaml": job("c"),
    "teams/c/d/jobs.yaml": job("d"),
    "odd[1].conf": job("e"),
}


@pytest.mark.parametrize(
    ("include", "jobs"),
    [
        ("teams", "ab"),
        ("./teams/", "ab"),
        ("teams/*.yaml", "a"),
        ("teams/*", "abc"),
        ("teams/*/", "c"),
        ("teams/*/jobs.yaml", "c"),
        ("teams/**", "abcd"),
        ("teams/**/*.yaml", "acd"),
        ("teams/*/**", "cd"),
        ("'**/jobs.yaml'", "cd"),
        ("[teams/a.yaml, teams, teams/c/../a.yaml]", "ab"),
        ("teams/${STAGE}.YML", "b"),
        ("'odd[1].conf'", "e"),
        ("[]", ""),
    ],
)
def test_an_entry_finds_files_and_folders(include, jobs):
    assert "".join(sorted(load(TREE | {"cronce.yaml": f"include: {include}"}).jobs)) == jobs


def test_an_entry_starts_from_its_own_file_and_may_be_absolute():
    files = {"etc/main.yaml": f"include: [one/a.yaml, {Path.cwd()}/teams/c/d]"}
    files["etc/one/a.yaml"] = "include: ../../teams/*.yaml"
    assert list(load(TREE | files, "etc/main.yaml").jobs) == ["a", "d"]


def test_any_file_of_the_main_folder_may_include():
    files = {
        "c/1.yaml": "include: ../teams/a.yaml",
        "c/2.yaml": "include: ../teams/c\ndefaults: {retries: 2}",
    }
    jobs = load(TREE | files, "c").jobs
    assert {name: each.keys.retries for name, each in jobs.items()} == {"a": 2, "c": 2}


def test_defaults_reach_a_file_s_own_jobs_and_those_it_includes_and_a_folder_s_reach_all_in_it():
    def defaults(name):
        return f"defaults: {{env: {{{name}: x}}}}\n"

    config = load(
        {
            "cronce.yaml": defaults("ROOT") + "include: [teams/**, other]\n" + job("root"),
            "teams/a.yaml": defaults("A") + "include: ../more.yaml\n" + job("a"),
            "more.yaml": defaults("MORE") + job("more"),
            "teams/b.yaml": job("b"),
            "teams/c/jobs.yaml": defaults("OWN") + job("c"),
            "teams/c/_Defaults.YML": defaults("C"),
            "teams/c/d/00-defaults.yaml": defaults("D"),
            "teams/c/d/jobs.yaml": job("d"),
            "other/jobs.yaml": job("other"),
        }
    )
    assert {name: " ".join(each.keys.env) for name, each in config.jobs.items()} == {
        **dict.fromkeys(("root", "b", "other"), "ROOT"),
        "a": "ROOT A",
        "more": "ROOT A MORE",
        "c": "ROOT C OWN",
        "d": "ROOT C D",
    }
    assert config.warnings == []


@pytest.mark.parametrize("include", ["t", "t/*.yaml"])
@pytest.mark.parametrize("rest", ["", "# jobs:", "jobs:", "jobs: {}", "include: []"])
def test_the_defaults_of_a_file_without_jobs_reach_no_other_and_say_so(include, rest):
    idle = f"defaults: {{user: x}}\n{rest}"
    config = load({"cronce.yaml": f"include: {include}", "t/a.yaml": job("a"), "t/b.yaml": idle})
    assert config.jobs["a"].keys.user is None
    [warning] = map(str, config.warnings)
    assert warning.startswith("t/b.yaml:1: `defaults` has no effect")
    assert "rename the file to defaults.yaml" in warning


@pytest.mark.parametrize("include", ["t", "t/*.yaml"])
@pytest.mark.parametrize("rest", ["", "jobs:", job("own"), "include: ../more.yaml"])
def test_a_folder_s_defaults_hold_whatever_else_their_file_has(include, rest):
    files = {"cronce.yaml": f"include: {include}", "t/a.yaml": job("a"), "more.yaml": job("more")}
    config = load(files | {"t/defaults.yaml": f"defaults: {{user: x}}\n{rest}"})
    assert ({each.keys.user for each in config.jobs.values()}, config.warnings) == ({"x"}, [])


def test_one_file_of_defaults_serves_each_folder_that_links_to_it():
    write({"shared.yaml": "defaults: {user: x}", "t/a/j.yaml": job("a"), "t/b/j.yaml": job("b")})
    for team in "ab":
        Path("t", team, "defaults.yaml").symlink_to("../../shared.yaml")
    assert [each.keys.user for each in load({"cronce.yaml": "include: t/*"}).jobs.values()] == ["x", "x"]


@pytest.mark.parametrize(
    ("root", "start", "fix"),
    [
        ("include: [t, u]", "u/defaults.yaml:1", "move the file to the jobs' folder"),
        ("defaults: {user: x}\njobs:", "cronce.yaml:1", "add one, or remove it"),
    ],
)
def test_defaults_that_reach_no_job_are_named(root, start, fix):
    files = {"cronce.yaml": root, "t/a.yaml": job("a"), "u/defaults.yaml": "defaults: {user: x}"}
    [warning] = map(str, load(files).warnings)
    assert warning.startswith(f"{start}: `defaults` has no effect") and fix in warning


def test_a_folder_s_defaults_that_are_not_included_are_named():
    write({"cronce.yaml": "include: t/j.yaml", "t/j.yaml": job("a"), "t/defaults.yaml": "defaults: {}"})
    [warning] = stray_jobs(Path("cronce.yaml"), load_draft(Path("cronce.yaml"), Variables({})).sources)
    assert str(warning).endswith("add 't/defaults.yaml' to `include`")


@pytest.mark.parametrize("include", ["t/*", "t/**", "t/*/*.yaml", "t/*/j.yaml", "t/b", "t/b/j.yaml"])
def test_a_folder_that_cannot_be_read_is_a_mistake_until_it_can(include, monkeypatch):
    def closed(real, to_itself):
        """As mode 700 is to another user. Root, who may be running this, can read any folder."""

        def call(path, *args, **options):
            whole = Path(path).absolute()
            if Path.cwd() / "t/b" in (whole.parents if not to_itself else (whole, *whole.parents)):
                raise PermissionError(errno.EACCES, "Permission denied", path)
            return real(path, *args, **options)

        return call

    write({"cronce.yaml": f"include: {include}", "t/a/j.yaml": job("a"), "t/b/j.yaml": job("b")})
    watched = {}
    with monkeypatch.context() as patch:
        for name in ("scandir", "stat", "lstat"):
            patch.setattr(os, name, closed(getattr(os, name), to_itself=name == "scandir"))
        with pytest.raises(InvalidConfig, match=r"cronce.yaml:1: .* the folder t/b cannot be read"):
            load({}, watched=watched)
        assert all(pattern.fingerprint() == was for pattern, was in watched.items())
    assert any(pattern.fingerprint() != was for pattern, was in watched.items())


def test_only_links_are_resolved_in_a_search(monkeypatch):
    write(TREE)
    Path("teams/link").symlink_to("c")
    resolved, realpath = [], os.path.realpath
    monkeypatch.setattr(os.path, "realpath", lambda path: resolved.append(os.fspath(path)) or realpath(path))
    assert len(Pattern(Path(), "teams/**").matches()) == 4
    assert resolved == ["teams", "teams/link"]


def test_moving_a_job_to_another_file_keeps_its_digest_and_a_reload_sees_a_team_s_defaults():
    whole = load({"cronce.yaml": "defaults: {retries: 1}\njobs: {a: {command: run, every: 1h}}"})
    split = {"cronce.yaml": "defaults: {retries: 1}\ninclude: a.yaml\n" + job("b")}
    first = load(split | {"a.yaml": "defaults: {every: 1h}\n" + job("a")})
    assert first.jobs["a"].definition == whole.jobs["a"].definition
    second = load({"a.yaml": "defaults: {every: 2h}\n" + job("a")}, earlier=first)
    assert second.jobs["a"].keys.every == 7200
    assert second.jobs["b"] is first.jobs["b"]


@pytest.mark.parametrize(
    ("files", "start", "words"),
    [
        ({"cronce.yaml": "include:\n- teams\n- tems/*.yaml"}, "cronce.yaml:3", "'tems/*.yaml': matches no"),
        ({"cronce.yaml": "include: empty", "empty/x.txt": ""}, "cronce.yaml:1", "'empty': matches no"),
        ({"cronce.yaml": "include: " + "x" * 5000}, "cronce.yaml:1", "matches no"),
        ({"cronce.yaml": "include: cronce.yaml"}, "cronce.yaml:1", "cronce.yaml includes itself"),
        ({"cronce.yaml": "include: '*.yaml'"}, "cronce.yaml:1", "cronce.yaml includes itself"),
        ({"cronce.yaml": "include: *.yaml"}, "cronce.yaml:1", "quote"),
        (
            {"cronce.yaml": "include: x.yaml", "x.yaml": "include: y.yaml", "y.yaml": "\ninclude: x.yaml"},
            "y.yaml:2",
            "x.yaml includes itself (x.yaml -> y.yaml -> x.yaml)",
        ),
        (
            {"cronce.yaml": "\ninclude: [teams, x.yaml]", "x.yaml": "include: teams/a.yaml"},
            "x.yaml:1",
            "teams/a.yaml is already included, at cronce.yaml:2",
        ),
        (
            {"cronce.yaml": "include: teams\n" + job("a")},
            "teams/a.yaml:2",
            "job 'a': duplicate job, first at cronce.yaml:3",
        ),
        *(
            (
                {"cronce.yaml": "include: x.yaml", "x.yaml": f"\n{key}: {{}}"},
                "x.yaml:2",
                "move it to the main",
            )
            for key in ("cluster", "python", "mongo_uri")
        ),
        ({"cronce.yaml": "include: x.yaml", "x.yaml": "job: {}"}, "x.yaml:1", "Did you mean 'jobs'?"),
        ({"cronce.yaml": "include: x.yaml", "x.yaml": "- a"}, "x.yaml:1", "expected a mapping"),
        ({"cronce.yaml": "include: x.yaml", "x.yaml": "defaults: {tz: a}"}, "x.yaml:1", "'timezone'"),
        ({"cronce.yaml": "includes: teams"}, "cronce.yaml:1", "Did you mean 'include'?"),
        ({"cronce.yaml": "include: {path: teams}"}, "cronce.yaml:1", "must be a file, a folder or a pattern"),
        ({"cronce.yaml": "include: ['']"}, "cronce.yaml:1", "must be a file, a folder or a pattern"),
        ({"cronce.yaml": "include: ${UNSET}"}, "cronce.yaml:1", "${UNSET} is not set"),
        (
            {
                "cronce.yaml": "include: t",
                "t/_defaults.yml": "defaults: {}",
                "t/defaults.yml": "defaults: {}",
            },
            "t/defaults.yml:1",
            "also set at t/_defaults.yml:1",
        ),
        (
            {"cronce.yaml": "include: x.yaml", "x.yaml": "defaults: {after: b}\n" + job("a")},
            "x.yaml:1",
            "no such job",
        ),
    ],
)
def test_a_mistake_has_its_place(files, start, words):
    [mistake] = mistakes(TREE | files)
    assert mistake.startswith(f"{start}: ")
    assert words in mistake


def test_a_file_of_the_main_folder_is_not_read_twice():
    [mistake] = mistakes({"c/a.yaml": "include: b.yaml", "c/b.yaml": job("b")}, "c")
    assert "c/b.yaml is already read" in mistake


def test_a_folder_of_nothing_but_subfolders_is_told_how_to_read_them():
    with pytest.raises(ConfigError, match="add one with") as caught:
        load({"c/team/a.yaml": job("a")}, "c")
    assert list(load({"c/main.yaml": str(caught.value).split("`")[1]}, "c").jobs) == ["a"]


def test_links_are_followed_and_loops_of_them_end():
    write(TREE | {"elsewhere/f.yaml": job("f")})
    for link, target in {"f": "../elsewhere", "loop": ".", "c/up": "..", "twin.yaml": "a.yaml"}.items():
        Path("teams", link).symlink_to(target)
    assert "".join(sorted(load({"cronce.yaml": "include: teams/**"}).jobs)) == "abcdf"
    Path("teams/root.yaml").symlink_to("../cronce.yaml")
    [mistake] = mistakes({})
    assert "includes itself (cronce.yaml -> teams/root.yaml)" in mistake


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MAX_JOBS", 3, "jobs"),
        ("MAX_VALUES", 25, "values"),
        ("MAX_FILES", 3, "over 3 files"),
        ("MAX_SEARCHED", 2, "narrow it"),
    ],
)
def test_the_limits_are_for_all_files_together(monkeypatch, limit, value, words):
    monkeypatch.setattr(limits, limit, value)
    [mistake] = mistakes(TREE | {"cronce.yaml": "include: teams/**"})
    assert words in mistake


def test_a_team_s_defaults_count_once_for_each_of_its_jobs(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    team = f"defaults: {{command: {list('x' * 50)}}}\njobs:\n" + "".join(f"  j{n}:\n" for n in range(50))
    [mistake] = mistakes({"cronce.yaml": "include: a.yaml", "a.yaml": team})
    assert mistake.startswith("a.yaml:1: with `defaults` copied to every job")


def test_nesting_has_an_end():
    chain = {f"{n}.yaml": f"include: {n + 1}.yaml" for n in range(60)}
    assert "50 levels" in mistakes(chain, "0.yaml")[0]


@pytest.mark.parametrize(
    ("change", "noticed"),
    [
        (lambda: write({"teams/c/jobs.yaml": job("other")}), True),
        (lambda: write({"teams/new/jobs.yaml": job("new")}), True),
        (lambda: Path("teams/a.yaml").unlink(), True),
        (lambda: write({"teams/notes.txt": "", "beside.yaml": ""}), False),
    ],
)
def test_what_is_watched_changes_with_the_included_files(change, noticed):
    watched = {}
    load(TREE | {"cronce.yaml": "include: teams/**"}, watched=watched)
    change()
    assert any(pattern.fingerprint() != was for pattern, was in watched.items()) == noticed


OTHERS = {
    "ci/pipeline.yaml": "jobs: {test: {steps: []}}",
    "ci/broken.yaml": "jobs: [",
    "node_modules/x/jobs.yaml": job("x"),
    "example/cronce.yaml": job("x"),
    "staging.yaml": job("x"),
}


@pytest.mark.parametrize(
    ("root", "path", "entries"),
    [
        (job("root"), "cronce.yaml", ["example", "teams", "teams/c", "teams/c/d"]),
        ("include: teams/*", "cronce.yaml", ["example", "teams/c/d"]),
        ("include: teams/**/*.yaml", "cronce.yaml", ["example", "teams/b.YML"]),
        ("include: teams/**", "cronce.yaml", ["example"]),
        ("", "teams", ["c", "c/d"]),
        ("", "staging.yaml", []),
    ],
)
def test_folders_with_jobs_that_are_not_included_are_named(root, path, entries):
    write(TREE | OTHERS | {"cronce.yaml": root})
    warnings = stray_jobs(Path(path), load_draft(Path(path), Variables({})).sources)
    assert [each.message.partition("; ")[2] for each in warnings] == [
        f"add {entry!r} to `include`" for entry in entries
    ]
