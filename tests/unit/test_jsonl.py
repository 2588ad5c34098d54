"""JSON and JSON Lines as people supply them, and the limits on payloads."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronce.errors import UsageError
from cronce.jsonl import parse_json, parse_lines
from cronce.payloads import MAX_DEPTH, MAX_ITEM, MAX_ITEMS, encode, encode_items

TEXT = '{"name": "Zoë"}\n7\n'
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


def read(data):
    return [value for _, value in parse_lines(data, "in.jsonl", MAX_ITEM)]


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.strip().encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \n\n\t\n").encode(),
        b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(keepends=True)),
    ],
    ids=["plain", "unended", "bom", "utf-16", "crlf", "cr", "blank lines", "joined files"],
)
def test_how_a_file_was_saved_does_not_matter(data):
    assert read(data) == [{"name": "Zoë"}, 7]


def test_only_line_ends_split_lines():
    assert read('"a\u2028b\x85c"'.encode()) == ["a\u2028b\x85c"]


@given(st.lists(JSON, max_size=4))
def test_what_is_written_is_read_back(values):
    assert read("\n".join(encode_items(values)).encode()) == values


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"id": 7,}', "is not JSON"),
        (b"customer-7", "'customer-7' is not JSON"),
        (b'"cut off', "Unterminated string starting at column 1"),
        (b"1 2", "Extra data at column 3"),
        (b"NaN", "NaN is not a finite number"),
        (b"1e999", "1e999 is not a finite number"),
        (b"9" * 5000, "digits"),
        (rb'"\ud800"', "cannot be written as JSON"),
        ('"Zoë"'.encode("latin-1"), "this is not UTF-8"),
        (b"[" * 101 + b"]" * 101, "nested over 100 levels"),
        (b"[" * 100_000, "nested too deeply"),
        (b'"' + b"x" * MAX_ITEM + b'"', "16,386 bytes, over the limit of 16 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_with_its_problem(line, problem):
    with pytest.raises(UsageError, match=f"in.jsonl:3: .*{problem}"):
        read(b"1\r\n\r\n" + line + b"\r\n4\r\n")


def test_many_bad_lines_are_counted_and_the_first_are_shown():
    with pytest.raises(UsageError, match=r"(?s)50 bad lines.*in.jsonl:20: .*\.\.\. and 30 more$"):
        read(b"bad\n" * 50)


def test_a_json_document_is_told_apart_from_json_lines():
    with pytest.raises(UsageError, match=r"one JSON value over several lines.*jq -c"):
        read(json.dumps([{"id": 7}, {"id": 8}], indent=2).encode())


def test_a_value_on_the_command_line_is_blamed_on_its_option():
    with pytest.raises(UsageError, match=r"--payload: '\{id: 7\}' is not JSON"):
        parse_json("{id: 7}", "--payload")


def test_limits_count_bytes_and_levels_and_admit_their_bounds():
    assert encode("é" * 511, "it", 1024) == f'"{"é" * 511}"'
    with pytest.raises(UsageError, match="it is 1,026 bytes"):
        encode("é" * 512, "it", 1024)
    deepest = "[" * MAX_DEPTH + '"["' + "]" * MAX_DEPTH
    assert encode(json.loads(deepest), "it", 1024) == deepest
    with pytest.raises(UsageError, match="1,000,001 items are over the limit"):
        encode_items([0] * (MAX_ITEMS + 1))
