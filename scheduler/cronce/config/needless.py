"""Settings that are accepted, and can have no effect.

Any job can be triggered, and be given messages or items. So a key that bears on those is never among them.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from cronce.config.models import JobKeys

_FOR_OWN_SLOTS = ("jitter", "overlap", "drift_guard", "skip_on", "dialect")
_FOR_ANY_SLOTS = ("catchup", "catchup_window")
# A job that sets only these is spared the search, which counts when there are thousands.
_NEVER_NEEDLESS = frozenset(
    {"schedule", "every", "timezone", "command", "call", "http", "args", "env", "timeout"}
)


def needless_keys(keys: JobKeys, own: Collection[str], defaults: Mapping[str, Any]) -> dict[str, str]:
    """A warning by key. Only for the job's `own`: what jobs share need not suit each of them."""
    found: dict[str, str] = {}
    if _NEVER_NEEDLESS.issuperset(own):
        return found
    for key, message in (
        *_about_slots(keys, defaults),
        *_about_retries(keys),
        *_about_running(keys, defaults),
        *_about_alerts(keys),
    ):
        if key in own:
            found.setdefault(key, message)
    return found


def _no_effect(key: str, why: str, fix: str = "remove it") -> tuple[str, str]:
    return key, f"`{key}` has no effect {why}; {fix}"


def _default(defaults: Mapping[str, Any], key: str) -> str:
    return str(defaults.get(key)).lower()


def _about_slots(keys: JobKeys, defaults: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if not keys.schedule and not keys.every:
        why = "without `schedule` or `every`, since it is about slots"
        fix = "set it on the job that has the schedule" if keys.after else "add one, or remove it"
        # `allow` also lets triggers and followers run side by side, so it matters, as does undoing it.
        side_by_side = "allow" in (keys.overlap, _default(defaults, "overlap"))
        # An application may give the job schedules, though hardly a follower.
        needless = (*_FOR_OWN_SLOTS, *(_FOR_ANY_SLOTS if keys.after else ()))
        yield from (_no_effect(key, why, fix) for key in needless if key != "overlap" or not side_by_side)
    if keys.every:
        yield _no_effect("dialect", "with `every`, since it is about cron expressions")
    if keys.catchup == "none":
        yield _no_effect("catchup_window", "with `catchup: none`, which runs no overdue slot")
    if keys.overlap == "allow":
        yield _no_effect("drift_guard", "with `overlap: allow`, where a slot does not wait for other runs")


def _about_retries(keys: JobKeys) -> Iterator[tuple[str, str]]:
    if not keys.retries:
        for key in ("retry_delay", "retry_backoff"):
            yield _no_effect(key, "without `retries`", "add that, or remove it")
    elif keys.retries == 1:
        yield _no_effect("retry_backoff", "with `retries: 1`, which waits once, for `retry_delay`")
    elif not keys.retry_delay:
        yield _no_effect("retry_backoff", "with a `retry_delay` of zero", "set a delay, or remove it")


def _about_running(keys: JobKeys, defaults: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    source = keys.for_each
    if not isinstance(keys.command, str) and not (source and isinstance(source.command, str)):
        yield _no_effect("shell", "without a command line: a list of arguments runs without a shell")
    if not keys.call and not (source and source.call):
        yield _no_effect("worker", "without a `call`")
    codes = keys.exit_codes or {}
    if codes.get(0) == "succeed" and (len(codes) > 1 or "exit_codes" not in defaults):
        yield "exit_codes", "`0: succeed` in `exit_codes` has no effect, since 0 is success anyway; remove it"
    if keys.each_node and keys.same_node:
        yield _no_effect("same_node", "with `each_node`, which runs on all of them")
    # Listing the nodes is run again unless `record` says otherwise.
    if keys.each_node and keys.on_lost == "rerun" and _default(defaults, "on_lost") != "record":
        yield _no_effect("on_lost", "as `rerun` with `each_node`: a lost node's item moves nowhere")


def _about_alerts(keys: JobKeys) -> Iterator[tuple[str, str]]:
    chosen = keys.notify.events if keys.notify and "events" in keys.notify.model_fields_set else ()
    if "late" in chosen and not keys.expect_success_every:
        fix = "add that, or remove `late`"
        yield "notify", f"`late` in `notify.events` has no effect without `expect_success_every`; {fix}"
