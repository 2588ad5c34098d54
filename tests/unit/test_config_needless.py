"""A setting that is accepted and can have no effect gets a warning, and no other does."""

from pathlib import Path

import pytest

from cronce.config.crontab import import_crontab
from cronce.config.load import load_config

ROOT = Path(__file__).parents[2]
NOTIFY = "notify:;   to: json://localhost"


@pytest.fixture
def warnings(tmp_path):
    def warnings(keys, defaults=""):
        """The job's first key is on line 5."""
        text = f"defaults: {{command: run, {defaults}}}\njobs:\n  root: {{}}\n  a:\n    "
        (tmp_path / "cronce.yaml").write_text(text + keys.replace("; ", "\n    "))
        first = load_config(tmp_path, {})
        assert load_config(tmp_path, {}, first).warnings == first.warnings
        return first.warnings

    return warnings


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("jitter: 5m", "without `schedule` or `every`"),
        ("after: root; catchup: all", "without `schedule` or `every`"),
        ("after: root; catchup_window: 2h", "without `schedule` or `every`"),
        ("overlap: wait", "without `schedule` or `every`"),
        ("drift_guard: 1s", "without `schedule` or `every`"),
        ("dialect: unix", "without `schedule` or `every`"),
        ("after: root; skip_on: 2027-12-24", "set it on the job that has the schedule"),
        ("every: 1h; dialect: unix", "with `every`"),
        ("every: 1h; catchup: none; catchup_window: 2h", "with `catchup: none`"),
        ("every: 1h; overlap: allow; drift_guard: 1s", "with `overlap: allow`"),
        ("retry_delay: 1m", "without `retries`"),
        ("retries: 0; retry_backoff: 3", "without `retries`"),
        ("retries: 1; retry_backoff: 3", "waits once"),
        ("retries: 5; retry_delay: 0; retry_backoff: 3", "of zero"),
        ("after: root; each_node: true; same_node: true", "with `each_node`"),
        ("each_node: true; on_lost: rerun", "moves nowhere"),
        ("exit_codes:;   1: skip;   0: succeed", "`0: succeed`"),
        ("command: [ls]; shell: /bin/bash", "without a shell"),
        ("call: app:run; for_each: [1]; shell: /bin/bash", "without a command line"),
        ("for_each: [1]; worker: fresh", "without a `call`"),
        (f"{NOTIFY};   events: [failure, late]", "without `expect_success_every`"),
    ],
)
def test_it_is_told_at_its_line(warnings, keys, words):
    [warning] = warnings(keys)
    assert (warning.job, warning.place.line) == ("a", 5 + keys.count(";"))
    assert "has no effect" in warning.message
    assert words in warning.message


@pytest.mark.parametrize(
    ("keys", "defaults"),
    [
        ("overlap: allow; max_parallel: 2; batch: 5; timezone: Asia/Tokyo; kill_grace: 1s", ""),
        ("every: 1h; enabled: false; jitter: 5m; catchup: all; catchup_window: 1d; drift_guard: 1s", ""),
        ("jitter: 5m", "every: 1h"),
        ("retry_delay: 1m; retry_backoff: 3", "retries: 2"),
        ("after: root", "jitter: 5m, retry_delay: 1m, notify: {to: 'json://localhost', events: late}"),
        ("<<: {jitter: 5m, retry_delay: 1m}", ""),
        ("jitter: null", "jitter: 5m"),
        ("overlap: skip", "overlap: allow"),
        ("each_node: true; on_lost: rerun", "on_lost: record"),
        ("each_node: true; on_lost: record", ""),
        ("exit_codes: {0: succeed}", "exit_codes: {0: skip}"),
        ("exit_codes: {0: skip, 1: succeed}", ""),
        ("command: [ls]; for_each: {command: ls}; shell: /bin/bash", ""),
        ("for_each: {call: 'app:ids'}; worker: fresh", ""),
        (NOTIFY, ""),
        (f"expect_success_every: 1d; {NOTIFY};   events: late", ""),
    ],
)
def test_what_can_matter_or_is_shared_is_left_alone(warnings, keys, defaults):
    assert warnings(keys, defaults) == []


@pytest.mark.parametrize(
    "path",
    [ROOT / "config", ROOT / "scheduler/cronce/cli/starter.yaml", *ROOT.glob("examples/*/cronce.yaml")],
)
def test_the_examples_have_none(path):
    assert load_config(path, {}).warnings == []


def test_an_imported_crontab_has_none_and_its_upkeep_is_sent_to_each_node(tmp_path):
    crontab = b"SHELL=/bin/bash\nRANDOM_DELAY=5\n@daily logrotate x\n@daily run-parts /etc/cron.daily\n"
    imported = import_crontab(crontab, "-", timezone="UTC")
    (tmp_path / "cronce.yaml").write_text(imported.yaml)
    assert load_config(tmp_path, {}).warnings == []
    assert [each.place.line for each in imported.warnings if "`each_node: true`" in each.message] == [3, 4]
