import re

import pytest
from apprise.plugins import N_MGR

from cronce.node.incidents import incident_key, with_key
from cronce.node.receivers import mark_for, split_urls, still_owed

A, B = "json://a/x", "json://b/y"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{A}{between}{B}" for between in (",", ", ", " ", ";", "\t", "\n", "\r\n", ",\n", "\n\n  ")),
        f" {A}, {B},\n",
        f"{A}\n# json://retired\nthe pager:\n{B}",
    ],
)
def test_urls_in_one_string_are_told_apart(text):
    assert split_urls(text) == [A, B]


@pytest.mark.parametrize(
    "url",
    [
        "mailto://mail?from=Night Shift <a@example.com>&to=b@example.com, c@example.com",
        "ntfy://host/topic?tags=a,b&click=https://example.com/a,b",
        "json://user:pass,word@host/?+key=ends,",
    ],
)
def test_one_url_stays_whole(url):
    assert split_urls(url) == [url]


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
