"""`limits.memory` with what different kernels tell of a process."""

import io

import pytest

from cronce.runners import census

STATUS = b"VmRSS: 900 kB\nRssAnon: 500 kB\nRssFile: 380 kB\nRssShmem: 20 kB\nVmSwap: 3 kB\n"


def tell(monkeypatch, content):
    def opened(_path, _mode):
        if isinstance(content, OSError):
            raise content
        return io.BytesIO(content)

    monkeypatch.setattr(census, "open", opened, raising=False)


@pytest.mark.parametrize(
    ("status", "kilobytes"),
    [(STATUS, 523), (b"VmRSS: 900 kB\n", 900), (b"State: Z\n", 0), (FileNotFoundError(), 0)],
)
def test_files_count_only_where_they_are_not_told_apart(monkeypatch, status, kilobytes):
    tell(monkeypatch, status)
    assert census.resident_memory(1) == kilobytes * 1024


@pytest.mark.parametrize(
    ("rollup", "share"),
    [
        (b"Pss: 90 kB\nPss_Anon: 50 kB\nPss_Shmem: 2 kB\nSwapPss: 1 kB\n", 53 * 1024),
        (ProcessLookupError(), 0),
        (b"Pss: 90 kB\nSwapPss: 0 kB\n", None),
        (FileNotFoundError(), None),
        (PermissionError(), None),
    ],
)
def test_a_share_that_is_not_told_is_not_taken_for_nothing(monkeypatch, rollup, share):
    tell(monkeypatch, rollup)
    assert census.memory_share(1) == share
