"""Bytes to text, for every reader."""

import codecs

import pytest

from cronce.errors import UsageError
from cronce.jsonl import parse_lines
from cronce.reading import MIB, Limits, TooLarge, Undecodable, read_text
from cronce.runners.setting import LaunchError, read_env_files

MARKS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}


def saved(text, encoding):
    return MARKS[encoding] + text.encode(encoding)


@pytest.mark.parametrize("encoding", MARKS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_however_they_end(encoding, end):
    text = f"é😀xx{end}" * 200_000
    assert read_text(saved(text, encoding), Limits(4 * MIB, 200_000)) == text
    with pytest.raises(TooLarge, match="has over 200,000 lines"):
        read_text(saved(text + end, encoding), Limits(4 * MIB, 200_000))


def test_limits_admit_their_bounds():
    assert len(read_text(b"\n" * MIB, Limits(MIB))) == MIB
    with pytest.raises(TooLarge, match="is over 1 MiB"):
        read_text(b"\n" * (MIB + 1), Limits(MIB))
    limits = Limits(4 * MIB, line_size=MIB)
    assert read_text(b"a\n" + b"x" * MIB, limits).startswith("a")
    with pytest.raises(TooLarge, match="1 MiB in line 2"):
        read_text(b"a\n" + b"x" * (MIB + 1), limits)


@pytest.mark.parametrize(
    ("encoding", "bad"),
    [("utf-8", b"\xe9 "), ("utf-8", b"\xc3"), ("utf-16-le", b"\x00\xdc"), ("utf-16-be", b"\x00")],
)
@pytest.mark.parametrize("lines", [0, 2, 40_000])
def test_a_bad_byte_is_found_in_its_line(encoding, bad, lines):
    with pytest.raises(Undecodable, match=f"the byte {bad[0]:#x} is not {encoding.upper()}") as caught:
        read_text(saved("上\r\n" * lines, encoding) + bad, Limits(MIB))
    assert caught.value.line == lines + 1


@pytest.mark.parametrize("text", ["", "a", "\0\n# b\n", "a\0b\0"])
def test_without_a_mark_it_is_utf8(text):
    assert read_text(text.encode(), Limits(MIB)) == text


@pytest.mark.parametrize("data", [b"\xef", b"\xef\xbb"])
def test_a_part_of_a_mark_is_not_text(data):
    with pytest.raises(Undecodable):
        read_text(data, Limits(MIB))


@pytest.mark.parametrize("encoding", MARKS)
def test_an_env_file_may_have_a_mark_and_windows_line_ends(tmp_path, encoding):
    (tmp_path / "env").write_bytes(saved('A=é\r\nB="1\r\n2"\r\n', encoding))
    assert read_env_files({"env_file": [str(tmp_path / "env")]}) == {"A": "é", "B": "1\n2"}


def test_a_bad_byte_in_an_env_file_is_named_by_its_line(tmp_path):
    (tmp_path / "env").write_bytes(b"A=1\nB=\xe9\n")
    with pytest.raises(LaunchError, match="not UTF-8 in line 2"):
        read_env_files({"env_file": [str(tmp_path / "env")]})


def test_blank_lines_do_not_count_as_values():
    assert len(parse_lines(b"1\n\n2\n\n3\n", "in", 10, most=3)) == 3
    with pytest.raises(UsageError, match="in has over 3 values"):
        parse_lines(b"1\n2\n3\n4", "in", 10, most=3)


def test_a_file_of_nothing_but_bad_lines_is_not_read_to_its_end():
    with pytest.raises(UsageError, match="at least 1,000 bad lines"):
        parse_lines(b"y\n" * 5000, "in", 10)
