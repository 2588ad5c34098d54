"""What locks and tasks store alike: the token of a claim, and the inputs of a run."""

import secrets

from cronce.model.claim import NO_INPUTS, Holder, Inputs
from cronce.store.connection import Doc

_STORED_AS = {
    "payload": "payload",
    "parent": "parent",
    "parents": "parents",
    "origin": "origin",
    "parent_run_id": "parent_run_id",
    "pinned_to": "node",
    "group": "group",
    "first_key": "first_key",
    "timezone": "timezone",
    "item_list": "list",
    "for_each": "for_each",
    "redo": "redo",
    "size": "size",
    "total": "total",
    "requested_by": "requested_by",
}


def new_token() -> str:
    return secrets.token_hex(8)


def holder_fields(holder: Holder) -> Doc:
    return {"owner": holder.node, "lease": holder.lease, "token": holder.token}


def read_inputs(doc: Doc) -> Inputs:
    given = {name: doc[key] for name, key in _STORED_AS.items() if key in doc}
    return Inputs(**given) if given else NO_INPUTS


def input_fields(inputs: Inputs) -> Doc:
    return {key: value for name, key in _STORED_AS.items() if (value := getattr(inputs, name)) is not None}
