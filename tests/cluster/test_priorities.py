"""`--priority` orders a job's waiting messages."""

import pytest

import cronce
from tests.cluster.task_jobs import obedient
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def new_features(cluster):
    cluster.allow_new_features()


@pytest.mark.parametrize("one_at_a_time", [{"max_parallel": 1}, {"lock": "db"}])
def test_higher_goes_first_and_equals_go_in_order(cluster, client, one_at_a_time):
    cluster.write({"job": obedient(cluster, **one_at_a_time)})
    cluster.start_all("a", "b")
    client.enqueue("job", {"until": str(gate := cluster.folder / "gate")})
    cluster.ledger.wait_for_starts("job")
    for priority in (-100, 0, 5, -1, 100):
        client.enqueue_many("job", [[priority, 1], [priority, 2]], priority=priority)
    client.enqueue("job", "delayed", priority=100, delay=3600)
    cluster.cli("enqueue", "job", "--payload", "[-7, 1]", "--priority", "-7")
    assert {task["priority"] for task in client.tasks("job")} == {-100, -7, -1, 0, 5, 100}
    if "lock" in one_at_a_time:
        wait_for(lambda: cluster.db.tasks.count_documents({"state": "ready"}) == 1)
    gate.touch()
    order = [start.payload for start in cluster.ledger.wait_for_starts("job", 12)[1:]]
    assert order == sorted(order, key=lambda payload: (-payload[0], payload[1]))


def test_a_group_keeps_its_order(cluster, client):
    cluster.write({"job": obedient(cluster, max_parallel=1)})
    cluster.start("a")
    client.pause("job")
    client.enqueue("job", "plain")
    for payload, priority in (("first", 1), ("second", -1), ("third", 100)):
        client.enqueue("job", payload, group="g", priority=priority)
    wait_for(lambda: cluster.db.tasks.count_documents({"state": "ready"}) == 2)
    client.resume("job")
    order = [start.payload for start in cluster.ledger.wait_for_starts("job", 4)]
    assert order == ["first", "plain", "second", "third"]


@pytest.mark.parametrize("priority", [101, -101, 1.5, True, "high", None])
def test_a_wrong_one_is_refused(client, priority):
    with pytest.raises(cronce.UsageError, match=f"the priority is {priority!r}.* from -100 to 100"):
        client.enqueue("job", priority=priority)
