import pytest

from cronce.model.rate import GOOD_FOR, Grant, Rate, parse_rate, wait_for_room, wait_for_turn
from cronce.text import utc


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("5/s", "5/s"),
        ("100 / Min", "100/m"),
        ("1000/H", "1000/h"),
        (" 05 per second", "5/s"),
        ("7/hour", "7/h"),
    ],
)
def test_spellings(typed, meant):
    assert str(parse_rate(typed)) == meant


@pytest.mark.parametrize(
    "typed", ["5", "", "0/s", "-1/s", "1.5/s", "5/d", "5/10s", "5/M", "5/ms", "9" * 11 + "/s"]
)
def test_mistakes(typed):
    with pytest.raises(ValueError, match=r"must|write m"):
        parse_rate(typed)


@pytest.mark.parametrize(
    ("grants", "wait"),
    [
        ([], 0),
        ([(2, -10, None)], 0),
        ([(3, -61, None), (2, -1, None)], 0),
        ([(1, -50, None), (2, -1, None)], 10.25),
        ([(1, -50, None), (1, -40, None), (2, -1, None)], 20.25),
        ([(3, 1, "not yet begun")], 59.25),
        ([(3, -59, "of a dead node")], 0.3),
    ],
)
def test_the_wait_is_until_enough_starts_have_stopped_counting(grants, wait):
    counted = [Grant(starts, utc(1000 + by), token) for starts, by, token in grants]
    assert wait_for_room(Rate(3, "m"), counted, 1000) == pytest.approx(wait)


def test_a_lead_shortens_the_wait_but_not_to_nothing():
    full = [Grant(3, utc(999.5))]
    waits = [wait_for_room(Rate(3, "s"), full, 1000, lead) for lead in (0, 0.2, 0.9)]
    assert waits == pytest.approx([0.52, 0.32, 0.005])


@pytest.mark.parametrize(("starts", "wait"), [(1, 0), (2, 0.07), (3, 0.07), (4, 0.12)])
def test_a_grant_waits_for_as_many_to_stop_counting_as_it_is_over_the_limit(starts, wait):
    own = Grant(starts, utc(1000 + GOOD_FOR), "own")
    earlier = [Grant(1, utc(999.1)), Grant(2, utc(999.05)), Grant(1, utc(999), "may be renewed")]
    assert wait_for_turn(Rate(5, "s"), [*earlier, own], own) == pytest.approx(wait)
