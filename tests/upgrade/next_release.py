"""Today's code as a release that reads one more schema version, and has a feature that needs it.

`python -m tests.upgrade.next_release start …` is such a node, and `… use-feature` uses the feature.
"""

import asyncio
import os
import sys
from unittest.mock import patch

from cronce.cli.main import main
from cronce.operations.connection import Connection
from cronce.store import schema
from cronce.store.database import Store

VERSION = schema.VERSION + 1
COMMAND = [sys.executable, "-m", "tests.upgrade.next_release"]


def in_this_process():
    return patch.object(schema, "VERSION", VERSION)


def use_feature(uri: str) -> None:
    async def use() -> None:
        connection = Connection(uri, timeout=30)
        try:
            await connection.call(Store.require_schema, VERSION, "`novelty`")
        finally:
            await connection.close()

    asyncio.run(use())


if __name__ == "__main__":
    with in_this_process():
        use_feature(os.environ["CRONCE_MONGO_URI"]) if sys.argv[1] == "use-feature" else main()
