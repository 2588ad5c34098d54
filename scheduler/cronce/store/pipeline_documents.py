"""A document of `pipelines`, to and from the model. Only a pipeline that has joins has one.

{ _id: "customers@20270301T020000Z", version: 3, origin, slot,
  starts: [{job, work}],
  steps: [{job, work, state, attempt, task, basis: [[parent, run id]], reason}],
  undecided: ["report"],
  check_at,                    // until all is decided and written: when a node is to look after it
  created_at, expires_at, schema_version }
"""

from cronce.model.origin import Origin
from cronce.model.pipeline import Pipeline, Step
from cronce.model.run import RunState
from cronce.store import schema
from cronce.store.connection import Doc


def read_pipeline(doc: Doc) -> Pipeline:
    return Pipeline(
        doc["_id"],
        Origin.of(doc["origin"], doc["slot"]),
        doc["created_at"],
        doc["version"],
        {start["job"]: start["work"] for start in doc["starts"]},
        {step["job"]: _read_step(step) for step in doc["steps"]},
        tuple(doc["undecided"]),
    )


def next_document(pipeline: Pipeline) -> Doc:
    """Lists, since a job's name may hold a dot."""
    return {
        "_id": pipeline.id,
        "version": pipeline.version + 1,
        "origin": pipeline.origin.text,
        "slot": pipeline.origin.slot,
        "starts": [{"job": job, "work": work} for job, work in pipeline.starts.items()],
        "steps": [
            {"job": job} | {key: getattr(step, key) for key in Step.__dataclass_fields__}
            for job, step in pipeline.steps.items()
        ],
        "undecided": pipeline.undecided,
        "created_at": pipeline.created_at,
        "schema_version": schema.NOVELTIES,
    }


def _read_step(doc: Doc) -> Step:
    state, basis = doc["state"] and RunState(doc["state"]), tuple((job, run) for job, run in doc["basis"])
    return Step(doc["work"], state, doc["attempt"], doc["task"], basis, doc["reason"])
