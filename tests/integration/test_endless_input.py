"""Every reader refuses input that never ends, in bounded memory."""

import itertools
import os
import shlex
import subprocess
import sys
import threading

import pytest

from cronce import Client
from cronce.cli.options import opened
from cronce.errors import UsageError
from cronce.reading import Limits, read_text
from tests.support.cluster import CRONCE, plain_environment

JOBS = """
jobs:
  variables: {command: "true", env_file: /dev/zero}
  lines: {command: "true", for_each: {command: "yes"}}
  zeros: {command: "true", for_each: {command: cat /dev/zero}}
  numbers: {command: "true", for_each: {call: "itertools:count"}}
  pages: {command: "true", for_each: {call: "pages:forever"}}
"""
# Address space in KiB, which macOS cannot limit, and file size in blocks.
CAPS = "ulimit -f 4000000" + ("; ulimit -v 1000000" if sys.platform == "linux" else "")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("cronce enqueue job --file /dev/zero", 2, "/dev/zero has over 4 MiB in line 1"),
        ("yes 1 | cronce enqueue job --each -", 2, "parts of up to 1,000,000 values"),
        ("yes '' | cronce enqueue job --file -", 2, "standard input has over 5,000,000 lines"),
        (f"yes '\"😀{'x' * 5000}\"' | cronce enqueue job --file -", 2, "standard input is over 256 MiB"),
        ("cronce import /dev/zero", 2, "/dev/zero is over 4 MiB"),
        ("yes | cronce import -", 2, "standard input has over 50,000 lines"),
        ("cronce validate -c /dev/zero", 2, "over 64 MiB"),
        ("cronce try variables", 1, "the env_file '/dev/zero' is over 4 MiB"),
        ("cronce try lines", 1, "the list of items is over 64 MiB"),
        ("cronce try zeros", 1, "the list of items is over 64 MiB"),
        ("cronce try numbers", 1, "over 1,000,000 items"),
        ("cronce try pages", 1, "256 MiB"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_command_refuses_endless_input(tmp_path, line, status, words):
    (tmp_path / "cronce.yaml").write_text(JOBS)
    (tmp_path / "pages.py").write_text("def forever():\n    while True:\n        yield 'x' * 10_000\n")
    line = line.replace("cronce", shlex.join(map(str, CRONCE)))
    result = subprocess.run(
        f"{CAPS}; {line}", shell=True, cwd=tmp_path, env=plain_environment(), capture_output=True, text=True
    )
    assert words in result.stderr
    assert result.returncode == status
    assert "Traceback" not in result.stdout + result.stderr


@pytest.mark.parametrize(("method", "most"), [("enqueue_each", 1_000_000), ("enqueue_many", 5_000_000)])
def test_the_client_stops_reading_an_iterator_past_the_limit(method, most):
    values = itertools.repeat(0, most + 10)
    with Client("mongodb://127.0.0.1:1") as client, pytest.raises(UsageError, match=f"limit of {most:,}"):
        getattr(client, method)("job", values)
    assert len(list(values)) == 9


def test_a_pause_in_a_pipe_that_does_not_block_is_not_its_end():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.write(writer, b"1\n")
    threading.Timer(0.2, lambda: (os.write(writer, b"2\n"), os.close(writer))).start()
    standard_input = os.dup(0)
    os.dup2(reader, 0)
    try:
        with opened("-") as stream:
            assert read_text(stream, Limits(100)) == "1\n2\n"
    finally:
        os.dup2(standard_input, 0)
        os.close(standard_input)
        os.close(reader)
