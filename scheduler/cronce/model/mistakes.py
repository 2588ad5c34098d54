"""What keeps nodes from reloading their files, told once however many nodes have it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cronce.model.lease import Lease

# Each node names the file by its own path.
_FOLDERS = re.compile(r"^[^:\n]*/(?=[^/:\n]+:[0-9]+: )", re.MULTILINE)


class SharedMistake(NamedTuple):
    text: str
    """As the first of the nodes has it."""
    nodes: list[str]


def shared_mistakes(leases: Iterable[Lease]) -> list[SharedMistake]:
    alike: dict[str, SharedMistake] = {}
    for lease in leases:
        if error := lease.report.config_error:
            alike.setdefault(_FOLDERS.sub("", error), SharedMistake(error, [])).nodes.append(lease.name)
    return list(alike.values())
