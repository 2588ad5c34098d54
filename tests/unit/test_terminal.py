"""A job's output as coloured text."""

import re
from itertools import pairwise, product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cronce.web import terminal
from cronce.web.terminal import MOST_SPANS, Span, plain, spans

STATIC = Path(terminal.__file__).parent / "static"
CSS = (STATIC / "terminal.css").read_text()
RED = "ansi-fg-1"


@pytest.mark.parametrize(
    ("codes", "classes"),
    [
        ("31", "fg-1"),
        ("97;100", "fg-15 bg-8"),
        ("01;32", "fg-2 bold"),
        ("1;2;3;4;7;9", "bold dim italic underline strike reverse"),
        ("1;2;3;4;7;9;22;23;24;27;29", ""),
        ("31;42;39;49", ""),
        ("31;0", ""),
        ("", ""),
        ("38;5;12", "fg-12"),
        ("38;5;34", "fg-2"),
        ("48;2;0;0;160", "bg-4"),
        ("38;2;999;999;999", "fg-15"),
        ("5;8", ""),
        ("38;5", ""),
        ("38;2;1", ""),
        ("4:3;31", "fg-1"),
        (">4;2", ""),
        pytest.param("9" * 5000, "", id="too long for int"),
    ],
)
def test_a_code_gives_classes_that_the_style_sheet_has(codes, classes):
    expected = [f"ansi-{name}" for name in classes.split()]
    assert spans(f"\x1b[{codes}mx") == [Span("x", " ".join(expected))]
    assert all(f".{name} {{" in CSS for name in expected)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("", []),
        ("a\n\nb\n", [("a\n\nb\n", "")]),
        ("a\x1b[31mb\r\nc\x1b[0m\n", [("a", ""), ("b\nc", RED), ("\n", "")]),
        ("\x1b[31ma\x1b[0m\x1b[31mb\x1b[38;5;124mc", [("abc", RED)]),
        ("\x1b[31m1%\r2%", [("2%", RED)]),
        ("\x1b[31m1%\x1b[0m\r2%", [("2%", "")]),
        ("\x1b[31m2%\r\x1b[0m\nb", [("2%", RED), ("\nb", "")]),
        ("\x1b[31ma\x1b(B\x1b[mb", [("a", RED), ("b", "")]),
        ("\x1b[31m<b>\x07", [("<b>\\x07", RED)]),
    ],
)
def test_a_colour_lasts_until_it_is_changed(output, expected):
    assert spans(output) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("a\tb [red]c[/red]\n", "a\tb [red]c[/red]\n"),
        ("a\r\nb\r\r\n", "a\nb\n"),
        ("a\n10%\r50%\r100%\nb", "a\n100%\nb"),
        ("10%\r50%\r\x1b[K", "50%"),
        ("\x00\x08\x0b\x0c\x9b\u202e", "\\x00\\x08\\x0b\\x0c\\x9b\\u202e"),
        ("\x1b[?25l\x1b[2J\x1b[1;1Ha\x1b[2K\x1b[1A\x1b7b\x1b8\x1b[2 q", "ab"),
        ("\x1b]8;;https://example.com\x1b\\a\x1b]8;;\x1b\\b", "ab"),
        ("\x1b]8;id=1;javascript:x\x07a\x1b]8;;\x07b", "ab"),
        ("\x1b]0;title\x07a", "a"),
        *((f"a{half}", "a") for half in ("\x1b", "\x1b[", "\x1b[38;5", "\x1b]8;;http://e", "\x1b]8;;x\x1b")),
        ("a\x1b[3\n[cut]\n1mb", "a\\x1b[3\n[cut]\n1mb"),
        ("\x1b[31 error", "\\x1b[31 error"),
        ("\x1b]0;an error", "\\x1b]0;an error"),
        ("\x1b]8;;a\nerror\x07", "\\x1b]8;;a\nerror\\x07"),
        ("\x1b[²ma", "\\x1b[²ma"),
    ],
)
def test_the_text_is_what_a_terminal_would_leave(output, expected):
    assert plain(output) == expected
    assert spans(output) == [Span(expected, "")]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"\x1b\x1b[];:m18K\\\r\n\x07a", "\x1b[", "\x1b[31m", "\x1b[m", "38;5;"])))
def test_any_output_has_one_text_with_colours_or_without(pieces):
    output = "".join(pieces)
    found = spans(output)
    assert "".join(span.text for span in found) == plain(output)
    assert not re.search("[\x1b\r\x07]", plain(output))
    assert all(span.text for span in found)
    assert all(one.classes != other.classes for one, other in pairwise(found))


def test_of_too_many_spans_the_newest_keep_their_colours():
    found = spans("\x1b[32ma\x1b[31mb" * MOST_SPANS)
    assert len(found) == MOST_SPANS
    assert (found[0].classes, found[-1]) == ("", ("b", RED))
    assert "".join(span.text for span in found) == "ab" * MOST_SPANS


def test_ever_new_codes_end_in_plain_text():
    found = spans("".join(f"\x1b[38;2;170;{n // 256};{n % 256}mx" for n in range(5000)))
    assert (found[0].classes, found[-1].classes) == (RED, "")
    assert "".join(span.text for span in found) == "x" * 5000


def luminance(colour):
    shares = [
        byte / 255 for byte in bytes.fromhex(colour if len(colour) == 6 else re.sub("(.)", r"\1\1", colour))
    ]
    red, green, blue = (s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("scheme", [0, 1], ids=["light", "dark"])
def test_every_ink_is_readable_on_every_paper(scheme):
    sheets = CSS + (STATIC / "dashboard.css").read_text()

    def colours(kind, usual):
        names = [usual, *(f"{kind}-{n}" for n in range(16))]
        return {name: luminance(re.findall(rf"--{name}: #(\w+)", sheets)[scheme]) + 0.05 for name in names}

    pairs = product(colours("ink", "text").items(), colours("paper", "card").items())
    assert [(ink, paper) for (ink, a), (paper, b) in pairs if max(a, b) / min(a, b) < 4.5] == []
