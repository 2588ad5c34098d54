"""Settings that are accepted, and can have no effect.

Any job can be triggered, and be given messages or items. So a key that bears on those is never among them.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from cronce.config.models import JobKeys
from cronce.config.problems import Place
from cronce.config.tree import Map, is_null

_FOR_OWN_SLOTS = ("jitter", "overlap", "drift_guard", "skip_on", "dialect")
_FOR_ANY_SLOTS = ("catchup", "catchup_window")
# A job that sets only these is spared the search, which counts when there are thousands.
_NEVER_NEEDLESS = frozenset(
    {"schedule", "every", "timezone", "command", "call", "http", "args", "env", "timeout"}
)
_BEAR_ON_NO_OTHER = frozenset({"http", "ping", "timeout", "timezone", "output", "notify"})


def needless_settings(
    keys: JobKeys, raw: Map, own: Map, defaults: Map, unknown: frozenset[str]
) -> Iterator[tuple[Place, str]]:
    """Only of the job's `own` keys: what jobs share need not suit each of them.

    `raw` has both kinds. `keys` lacks those that are `unknown`, for want of a variable.
    """
    if _NEVER_NEEDLESS.issuperset(own):
        return
    yield from needless_removals(own, defaults)
    chosen = {key for key in own if key in raw and key not in own.merged}
    if chosen >= {"env", "secrets"}:
        yield from _hidden_by_secrets(own)
    if "notify" in chosen and "events" not in own["notify"]:
        chosen.remove("notify")
    if not _BEAR_ON_NO_OTHER.issuperset(unknown):
        return
    for key, message in (
        *_about_slots(keys, defaults),
        *_about_retries(keys),
        *_about_running(keys, defaults),
        *_about_alerts(keys),
    ):
        if key in chosen:
            chosen.remove(key)
            yield _place_of(raw, key), message


def needless_removals(own: Map, defaults: Map) -> Iterator[tuple[Place, str]]:
    """Whoever writes only a secret's name may well think that it is now masked."""
    secrets, below = own.get("secrets"), defaults.get("secrets")
    if isinstance(secrets, Map) and "secrets" not in own.merged:
        for name, source in secrets.items():
            if is_null(source) and not (isinstance(below, Map) and name in below):
                why = "without a source, and there is no default of that name to remove"
                fix = "write {file: PATH} or {env: NAME}, or remove it"
                yield secrets.places[name], f"this entry of `secrets` has no effect {why}; {fix}"


def _hidden_by_secrets(own: Map) -> Iterator[tuple[Place, str]]:
    env, secrets = own["env"], own["secrets"]
    for name in env:
        if name in secrets and not is_null(secrets[name]) and name not in env.merged + secrets.merged:
            _, message = _no_effect(f"env.{name[:80]}", "beside the secret of that name, which wins")
            yield env.places[name], message


def _place_of(raw: Map, key: str) -> Place:
    """For two keys, it is one entry that has no effect."""
    if key not in ("notify", "exit_codes"):
        return raw.places[key]
    places: dict[str, Place] = raw[key].places
    return next(place for entry, place in places.items() if entry == "events" or not entry.strip("0"))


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
    if keys.limits and keys.worker == "warm":
        yield _no_effect("worker", "as `warm` with `limits`, which gives each call a fresh process")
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
