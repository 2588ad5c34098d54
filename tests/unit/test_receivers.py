import re

import pytest
from apprise.plugins import N_MGR

from cronce.config.alert_urls import check_urls, split_urls
from cronce.node.alerts.incidents import incident_key, with_key
from cronce.node.alerts.receivers import mark_for, still_owed

A, B = "json://a/x", "json://b/y"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{A}{between}{B}" for between in (",", ", ", " ", ";", "\t", "\n", "\r\n", ",\n", "\n\n  ")),
        f" {A}, {B},\n",
        f"{A}\n# json://retired\nthe pager:\n{B}",
        f"{A}  # was json://retired\n# see https://wiki.example.com\n{B} #json://retired",
    ],
)
def test_urls_in_one_string_are_told_apart(text):
    assert split_urls(check_urls(text)) == [A, B]


def test_an_empty_variable_leaves_no_comma_in_the_url_before_it():
    assert split_urls(f"{A},") == [A]


@pytest.mark.parametrize(
    "text", [f'["{A}", "{B}"]', f"[{A}, {B}]", f'"{A}"', f"{A}|{B}", f"# {A}", f"{A}, nonesuch://b", ""]
)
def test_what_would_be_misdelivered_is_refused(text):
    with pytest.raises(ValueError, match="is not a"):
        check_urls(text)


@pytest.mark.parametrize(
    "url",
    [
        "mailto://mail?from=Night Shift <a@example.com>&to=b@example.com, c@example.com",
        "ntfy://host/topic?tags=a,b&click=https://example.com/a,b",
        "slack://T1/B2/token/#ops #alerts",
        "json://relay/https://example.com/hook",
        "json://user:pass,word@host/?+key=ends,",
    ],
)
def test_one_url_stays_whole(url):
    assert split_urls(check_urls(url)) == [url]


def test_an_entrys_position_is_marked_only_with_the_last_of_its_urls():
    entries, delivered = [f"{A},{B}", A], []
    while owed := sorted(still_owed(entries, delivered)):
        delivered.append(mark_for(owed[-1], owed[:-1]))
    assert delivered == [1, "0.1", 0]


def test_incident_keys_never_change():
    assert incident_key("cronce/1f", "nightly backup") == "cronce-nightly-backup-e4cb7ffa482a08ec"


def test_incident_keys_are_distinct_and_fit_in_a_url():
    jobs = ["a b", "a.b", "备份", "导出", "x" * 128, "x" * 127]
    keys = {incident_key(cluster, job) for cluster in ("one", "two") for job in jobs}
    assert len(keys) == 12
    assert all(re.fullmatch(r"[A-Za-z0-9-]{1,64}", key) for key in keys)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_plugin_of_apprise_that_takes_a_key_gets_one():
    schemes = [scheme for scheme in N_MGR.schemas() if "dedup" in N_MGR[scheme].template_args]
    assert schemes
    assert [scheme for scheme in schemes if "key" not in with_key({"schema": scheme}, "key").values()] == []
