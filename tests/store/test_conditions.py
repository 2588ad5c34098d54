"""MongoDB sorts and counts jobs by its own translation of `condition_of`."""

import asyncio
from collections import Counter
from itertools import product

from cronce.model.condition import Condition, condition_of
from cronce.model.lock import Status
from cronce.store.database import Store
from tests.model.builders import at

NOW = 1000
INSIDE, AT_THE_LIMIT, OUTSIDE, LONG_AGO = at(899.501), at(899.5), at(899.499), at(0)
# None leaves the field out.
CHOICES = {
    "enabled": [None, True, False],
    "expect_success_every": [None, 100.5],
    "failing_since": [None, LONG_AGO],
    "paused": [False, True],
    "status": list(Status),
    "created_at": [INSIDE, AT_THE_LIMIT, OUTSIDE],
    "last_success_at": [None, INSIDE, AT_THE_LIMIT, OUTSIDE],
    "resumed_at": [None, INSIDE, AT_THE_LIMIT, OUTSIDE],
}


OF_ONE_THAT_IS_LATE = {
    "expect_success_every": 100.5,
    "paused": False,
    "status": "idle",
    "created_at": OUTSIDE,
}
MORE = [{"last_skip_at": INSIDE}, {"last_skip_at": OUTSIDE}, {"first_slot": 900}, {"first_slot": 899}]
MORE += [{"given_up_at": AT_THE_LIMIT, "last_success_at": t} for t in (None, INSIDE, AT_THE_LIMIT, OUTSIDE)]


def every_lock():
    cases = [dict(zip(CHOICES, values, strict=True)) for values in product(*CHOICES.values())]
    for number, case in enumerate(cases + [OF_ONE_THAT_IS_LATE | more for more in MORE]):
        doc = {key: value for key, value in case.items() if value is not None}
        spec = {key: doc.pop(key) for key in ("enabled", "expect_success_every", "first_slot") if key in doc}
        doc |= {"_id": f"job-{number}", "spec": spec, "definition": "", "description": "", "seen": []}
        yield doc | dict.fromkeys(("slot", "owner", "last_owner", "last_state"))


def test_mongodb_counts_and_orders_every_kind_of_job_as_the_model_judges_it(cluster):
    stored = cluster.db.job_locks.insert_many(every_lock()).inserted_ids

    async def read():
        store = Store(cluster.uri, timeout=60)
        try:
            return await store.jobs.page("", at(NOW), 0, None)
        finally:
            await store.close()

    page = asyncio.run(read())
    judged = {lock.job: condition_of(lock, at(NOW)) for lock, _ in page.locks}
    assert {lock.job: condition for lock, condition in page.locks} == judged
    order = ["failing", "late", "running", "waiting", "paused", "ok", "disabled"]
    assert set(judged.values()) == set(Condition)
    assert page.counts == Counter(judged.values())
    assert list(judged) == sorted(stored, key=lambda job: (order.index(judged[job]), job))
