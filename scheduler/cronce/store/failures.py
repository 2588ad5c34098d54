"""What an error of MongoDB's says about the part that met it."""

import re

from pymongo import errors

from cronce.model.progress import Failure
from cronce.store.connection import StoreError, explain

# Those with which a member ends its operations as it steps down or shuts down.
_INTERRUPTED = {91, 134, 189, 10107, 11600, 11602, 13435, 13436}
_PASSING = (errors.WriteConcernError, errors.ConfigurationError, errors.CursorNotFound)
_PREAMBLE = re.compile(r"(?<=: ).*:: caused by :: ")
_QUOTED = re.compile(r"""[{\["']| dup key""")


def failure_of(error: StoreError) -> Failure:
    """The cause names no host and quotes no document, since `/readyz` needs no token."""
    if error.timeout:
        return Failure("MongoDB did not answer in time", passing=True)
    if isinstance(error, errors.ConnectionFailure):
        return Failure("the connection to MongoDB failed", passing=True)
    if isinstance(error, errors.BulkWriteError):
        if not (refused := error.details.get("writeErrors")):
            return Failure("MongoDB did not confirm a write", passing=True)
        error = errors.OperationFailure(refused[0].get("errmsg", ""), refused[0].get("code"))
    passing = isinstance(error, _PASSING) or getattr(error, "code", None) in _INTERRUPTED
    return Failure(_QUOTED.split(_PREAMBLE.sub("", explain(error)))[0].rstrip(" :,"), passing)
