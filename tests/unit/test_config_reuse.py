"""A reload keeps the jobs that are written as they were, and gives what a first load would."""

import pytest

from cronce.config.load import load_config
from cronce.config.problems import InvalidConfig

TEXT = """\
defaults: {retries: 1}
jobs:
  first: {command: run, every: 1m}
  second: {call: "app:run", after: first, args: {n: 1}}
  secret: {http: {url: "https://example.com/${TOKEN}"}}
"""


def reloaded(path, text, token="old"):
    path.write_text(TEXT)
    earlier = load_config(path, {"TOKEN": "old"})
    path.write_text(text)
    return earlier, load_config(path, {"TOKEN": token}, earlier)


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("jobs:", "# moved down\njobs:", {"first", "second"}),
        ("1m", "2m", {"second"}),
        ("n: 1", "n: '1'", {"first"}),
        ("second", "renamed", {"first"}),
        ("retries: 1", "retries: 2", set()),
    ],
)
def test_only_what_has_changed_is_built_anew(tmp_path, old, new, kept):
    path = tmp_path / "cronce.yaml"
    earlier, config = reloaded(path, TEXT.replace(old, new), token="new")
    assert {name for name, job in config.jobs.items() if job is earlier.jobs.get(name)} == kept
    assert repr(config.jobs) == repr(load_config(path, {"TOKEN": "new"}).jobs)


def test_a_kept_job_is_still_checked_against_the_others(tmp_path):
    with pytest.raises(InvalidConfig, match="first"):
        reloaded(tmp_path / "cronce.yaml", TEXT.replace("  first:", "  gone:"))
