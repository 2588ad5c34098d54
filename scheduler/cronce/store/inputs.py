"""The inputs of a run as locks and tasks store them, with who asked for it."""

from dataclasses import replace

from cronce.model.claim import Inputs
from cronce.store import claims
from cronce.store.connection import Doc


def read_inputs(doc: Doc) -> Inputs:
    inputs = claims.read_inputs(doc)
    return replace(inputs, requested_by=doc["requested_by"]) if "requested_by" in doc else inputs


def input_fields(inputs: Inputs) -> Doc:
    fields = claims.input_fields(inputs)
    return fields | {"requested_by": inputs.requested_by} if inputs.requested_by else fields
