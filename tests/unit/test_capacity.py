import pytest

from cronce.node.capacity import Capacity


@pytest.fixture
def freed():
    return []


@pytest.fixture
def capacity(freed):
    return Capacity(lambda: 5, lambda: freed.append("a place"))


def test_places_that_were_not_handed_on_come_back_whatever_happens(capacity, freed):
    with pytest.raises(TimeoutError), capacity.take(3) as places:
        place = places.hand_on()
        assert capacity.room == 2
        raise TimeoutError
    assert (capacity.in_use, len(freed)) == (1, 2)
    place.give_back()
    assert (capacity.room, len(freed)) == (5, 3)


def test_a_place_is_given_back_once(capacity):
    with capacity.take(2) as places:
        place = places.hand_on()
        place.give_back()
        with pytest.raises(RuntimeError, match="twice"):
            place.give_back()
        assert capacity.in_use == 1


def test_places_that_are_split_off_outlive_the_others(capacity):
    with capacity.take(5) as places:
        batch = places.split(3)
    assert capacity.in_use == 3
    with batch:
        batch.give_back(2)
        assert capacity.in_use == 1
    assert capacity.in_use == 0


def test_a_lower_limit_takes_no_place_away():
    limits = [4]
    capacity = Capacity(lambda: limits[-1], lambda: None)
    with capacity.take(3):
        limits.append(2)
        assert (capacity.in_use, capacity.room) == (3, 0)
    assert capacity.room == 2
