"""A database as Extended JSON, which can be loaded as if it had been written at another time."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bson import json_util
from pymongo.database import Database

# Canonical, so that every number keeps its BSON type.
_OPTIONS = json_util.CANONICAL_JSON_OPTIONS.with_options(tz_aware=True, tzinfo=UTC)
# The ids of runs and alerts hold times, which the code derives again from the dates beside them.
_TIMES_IN_TEXT = {
    r"\d{8}T\d{6}(?=Z)": "%Y%m%dT%H%M%S",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d": "%Y-%m-%dT%H:%M:%S",
}


def save(db: Database, path: Path) -> None:
    """One line for each index and each document, after one with the time."""
    lines = [{"saved_at": datetime.now(UTC)}]
    for name in sorted(db.list_collection_names()):
        lines += [{"in": name, "index": index} for index in db[name].list_indexes()]
        lines += [{"in": name, "document": document} for document in db[name].find()]
    path.write_text("".join(json_util.dumps(line, json_options=_OPTIONS) + "\n" for line in lines))


def load(db: Database, path: Path, age: timedelta, step: timedelta) -> None:
    """As if saved `age` ago, or a little earlier: all times move by whole steps, so slots stay slots."""
    first, *lines = (json_util.loads(line, json_options=_OPTIONS) for line in path.read_text().splitlines())
    shift = (datetime.now(UTC) - age - first["saved_at"]) // step * step
    for name in dict.fromkeys(line["in"] for line in lines):
        ours = [line for line in lines if line["in"] == name]
        db.command("createIndexes", name, indexes=[line["index"] for line in ours if "index" in line])
        if documents := [_shifted(line["document"], shift) for line in ours if "document" in line]:
            db[name].insert_many(documents)


def _shifted(value, shift: timedelta):
    if isinstance(value, dict):
        return {key: _shifted(each, shift) for key, each in value.items()}
    if isinstance(value, list):
        return [_shifted(each, shift) for each in value]
    if isinstance(value, datetime):
        return value + shift
    if isinstance(value, str):
        for pattern, form in _TIMES_IN_TEXT.items():
            value = re.sub(
                pattern, lambda found, form=form: f"{datetime.fromisoformat(found[0]) + shift:{form}}", value
            )
    return value
