"""`outputs`: what runs with `output.keep` wrote, in pieces."""

from cronce.store.connection import Database


class Outputs:
    def __init__(self, db: Database) -> None:
        self._outputs = db.outputs
