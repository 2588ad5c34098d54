"""How a job's keys lie over `defaults`, and an included file's `defaults` over the outer ones."""

from collections.abc import Callable

from cronce.config.checks import ACTIONS
from cronce.config.models import JobKeys, Limits, OutputKeys
from cronce.config.tree import Map, is_null
from cronce.config.values import is_variable

_JOB_KEYS = frozenset(JobKeys.model_fields)
# A job's own choice from one of these sets displaces the default's.
_ALTERNATIVES = (ACTIONS, ("schedule", "every", "after"))
# A default for one of these reaches only the jobs that have the other key.
_ONLY_WITH = {"starting": "every", "exit_codes": "command"}
# These merge by entry. Null removes one that could be there; any other is left, to be refused.
_REMOVABLE: dict[str, Callable[[str], bool]] = {
    "secrets": is_variable,
    "output": OutputKeys.model_fields.__contains__,
    "limits": Limits.model_fields.__contains__,
}
_MERGED = frozenset({"env", "notify", *_REMOVABLE})


def written_out(defaults: Map, own: Map) -> Map:
    """A job's keys as if it had no defaults. Its digest is of these, so it is the same in any file."""
    keys = overlay(defaults, own)
    for shared, needed in _ONLY_WITH.items():
        if shared not in own and needed not in keys:
            keys.pop(shared, None)
    if "notify" in keys and alerts_nobody(keys["notify"]) and not isinstance(own.get("notify"), Map):
        del keys["notify"]
    if isinstance(secrets := keys.get("secrets"), Map) and isinstance(env := keys.get("env"), Map):
        keys["env"] = _kept(env, lambda name: name not in secrets)
    return keys


def overlay(defaults: Map, own: Map) -> Map:
    displaced = {key for keys in _ALTERNATIVES if any(key in own for key in keys) for key in keys}
    result = Map()
    # Through an alias, the two may be one object.
    for source, left_out in ((defaults, displaced), (own, set())):
        for key, value in source.items():
            if key in left_out:
                continue
            # YAML reads ~ as null, but whoever writes `cwd: ~` means the home folder.
            if is_null(value) and key in _JOB_KEYS and (key, value) != ("cwd", "~"):
                removed = result.pop(key, None)
                if key == "notify" and (lasting := _lasting(removed)):
                    result[key] = lasting
                continue
            if key in _MERGED and isinstance(value, Map):
                value = _merge(key, result.pop(key, None), value)
                if not value and key in _REMOVABLE:
                    continue
            result.put(key, value, source.places[key])
    return result


def alerts_nobody(notify: object) -> bool:
    """As a default, it only says what holds for the jobs that have a `notify` of their own."""
    return isinstance(notify, Map) and notify.keys() <= {"output"}


def _merge(key: str, below: object, above: Map) -> Map:
    if key == "env":
        return _joined(below, above)
    if key != "notify":
        merged = _joined(below, above)
        return _kept(merged, lambda entry: not (is_null(merged[entry]) and _REMOVABLE[key](entry)))
    merged = _joined(_lasting(below) if "to" in above else below, above)
    return _kept(merged, lambda entry: not (is_null(merged[entry]) and entry in ("output", "events")))


def _lasting(notify: object) -> Map:
    """Whoever sends alerts elsewhere must not put output back into them by accident."""
    return _kept(notify, lambda entry: entry == "output") if isinstance(notify, Map) else Map()


def _joined(below: object, above: Map) -> Map:
    if not isinstance(below, Map):
        return above
    result = Map()
    for layer in (below, above):
        result.update(layer)
        result.places.update(layer.places)
    return result


def _kept(entries: Map, wanted: Callable[[str], bool]) -> Map:
    result = Map()
    for key in filter(wanted, entries):
        result.put(key, entries[key], entries.places[key])
    return result
