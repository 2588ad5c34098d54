"""How much goes in one request."""

import pytest

from cronce.model.claim import Ended
from cronce.model.portions import Portion, outcome_weight, portions
from cronce.model.run import Output
from cronce.reading import MIB
from tests.model.builders import claim, ending


@pytest.mark.parametrize(
    ("weights", "expected"),
    [([], []), ([4, 6, 1], [[4, 6], [1]]), ([11, 1, 11], [[11], [1], [11]]), ([0, 10, 0], [[0, 10, 0]])],
)
def test_portions_keep_their_order_and_their_size_unless_one_alone_is_larger(weights, expected):
    assert list(portions(weights, int, 10)) == expected


def test_a_portion_shrinks_when_it_times_out_and_grows_back_only_while_it_is_quick():
    shrunk = Portion(MIB, MIB).timed_out()
    assert shrunk.size == MIB // 4
    assert shrunk.sent(MIB // 4, 2) == shrunk.sent(1000, 0.1) == shrunk
    assert shrunk.sent(MIB // 8, 0.1).size == MIB // 2
    assert shrunk.sent(MIB, 0).sent(MIB, 0).sent(MIB, 0).size == MIB
    for _ in range(20):
        shrunk = shrunk.timed_out()
    assert shrunk.size == 16 * 1024


def test_output_is_weighed_in_bytes():
    bare, loud = (Ended(claim(), ending("failed", output=each)) for each in (None, Output("€" * 10, "x", 99)))
    assert outcome_weight(loud) - outcome_weight(bare) == 31
