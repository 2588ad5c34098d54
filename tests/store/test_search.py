# ruff: noqa: RUF001
"""Search ignores accents and case, and MongoDB's sieve lets through all that matches."""

import unicodedata

import pytest

from cronce.model.search import folded
from cronce.operations import schedules
from tests.support.operating import operate

ALIKE = [
    ("Résumé", "resume"),
    ("Straße", "STRASSE"),
    ("Søren", "soren"),
    ("Łódź", "lodz"),
    ("İstanbul", "istanbul"),
    ("Diyarbakır", "DIYARBAKIR"),
    ("Cœur d’Æon", "coeur d'aeon"),
    ("Việt Đức", "viet duc"),
    ("Οδός", "ΟΔΟΣ"),
    ("Ёлка", "елка"),
    ("МАЙ", "май"),
    ("שָׁלוֹם", "שלום"),
    ("مُحَمَّد", "محمد"),
    ("ｶﾞｽ", "ガス"),
    ("ＡＢＣ１", "abc1"),
    ("oﬃce", "office"),
    ("한국어", "한국어"),
    ("報告", "報告"),
    ("(a.*[^\\]$-\n", "(A.*[^\\]$-\n"),
]
UNLIKE = [("мой", "мои"), ("がき", "かき"), ("काम", "कम"), ("abc", "a.c"), ("abc", "^abc")]


def forms(text):
    return {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}


@pytest.mark.parametrize(("one", "other"), ALIKE)
def test_texts_that_differ_in_accents_or_case_are_alike(one, other):
    assert len({folded(text) for text in forms(one) | forms(other)}) == 1


@pytest.mark.parametrize(("text", "search"), UNLIKE)
def test_a_mark_that_makes_another_letter_counts(text, search):
    assert not any(folded(search) in folded(form) for form in forms(text))


def test_mongodb_finds_just_the_jobs_and_the_keys_that_hold_the_search(cluster):
    texts = sorted({form for pair in ALIKE + UNLIKE for text in pair for form in forms(text)} | {"é" * 500})
    cluster.db.job_locks.insert_many(
        [{"_id": f"x{text}", "description": ""} for text in texts]
        + [{"_id": "#" * number, "description": text} for number, text in enumerate(texts, 1)]
    )
    cluster.db.schedules.insert_many({"_id": f"resume/{text}", "next_slot": 1} for text in texts)

    async def search_for_all(store):
        for search in [*texts, "sse", "ras", "fic", "e" * 500]:
            held = [text for text in texts if folded(search) in folded(text)]
            names = {name for text in held for name in (f"x{text}", "#" * (texts.index(text) + 1))}
            assert held and await store.jobs.matching(search) == names, search
            assert [each.key for each in await schedules.listing(store, None, search)] == held, search
            assert [each.key for each in await schedules.listing(store, None, search, 1, 1)] == held[1:2]

    operate(cluster, search_for_all)
