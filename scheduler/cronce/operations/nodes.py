"""The live nodes, and draining one."""

import asyncio
from collections import Counter

from cronce.errors import NotFoundError
from cronce.operations.lookup import text
from cronce.operations.runs import POLL
from cronce.store.connection import Doc
from cronce.store.database import Store
from cronce.text import did_you_mean

_FIELDS = (
    *("name", "host", "pid", "version", "tags", "running", "max_running", "jobs"),
    *("clock_offset", "config_error", "started_at", "renewed_at", "expires_at"),
)
_SILENT_AFTER = 0.35
# A node hears that it is drained within a second, and may have a claim on its way.
_TIME_TO_HEAR = 1.5


async def nodes(store: Store) -> list[Doc]:
    """`state` is `active`, `joining`, `draining`, `stopping` or `silent`.

    `config` is a hash of the node's jobs, and `config_drift` says that most nodes have another.
    """
    now, leases = await store.now(), await _live(store)
    configs = {lease["_id"]: lease["catalog"].partition("-")[0][:8] for lease in leases}
    commonest = Counter(configs.values()).most_common(2)
    agreed = (
        commonest[0][0] if commonest and not (commonest[1:] and commonest[0][1] == commonest[1][1]) else None
    )
    rows = []
    for lease in leases:
        silent = now - lease["renewed_at"] > (lease["expires_at"] - lease["renewed_at"]) * _SILENT_AFTER
        states = {"silent": silent, "stopping": lease["stopping"], "draining": lease["draining"]}
        state = next(
            (name for name, holds in states.items() if holds), "active" if lease["ready"] else "joining"
        )
        config = configs[lease["_id"]]
        more = {"state": state, "config": config, "config_drift": config != agreed}
        rows.append({key: lease.get(key) for key in _FIELDS} | more)
    return rows


async def drain(store: Store, name: str, *, undo: bool = False, wait: bool = False) -> None:
    """A drained node finishes its runs and starts no more, until that is undone or it restarts."""
    leases = await _live(store)
    ours = {lease["_id"] for lease in leases if lease["name"] == text(name, "a node's name")}
    if not ours:
        hint = did_you_mean(name, [lease["name"] for lease in leases]) or " `cronce nodes` lists them."
        raise NotFoundError(f"there is no live node {name!r}.{hint}")
    await store.leases.set_draining(name, not undo)
    await store.doorbell.ring()
    if wait and not undo:
        await asyncio.sleep(_TIME_TO_HEAR)
        while ours & {*await store.locks.holders(None), *await store.tasks.holders(None)}:
            await asyncio.sleep(POLL)


async def _live(store: Store) -> list[Doc]:
    return [lease for lease in await store.leases.all() if not lease["expired"] and lease.get("catalog")]
