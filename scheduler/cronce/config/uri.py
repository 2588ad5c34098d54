"""The `mongo_uri` key, read apart from the jobs: a mistake in them must not block `status`."""

import os
from pathlib import Path

from cronce.config.files import yaml_files
from cronce.config.problems import InvalidConfig, Problem
from cronce.config.tree import Map, is_null, read_tree
from cronce.config.variables import fill, unset_message


def configured_uri(path: Path) -> str | None:
    problems: list[Problem] = []
    for file in yaml_files(path):
        tree = read_tree(file, problems)
        if isinstance(tree, Map) and isinstance(uri := tree.get("mongo_uri"), str) and not is_null(uri):
            unset: list[str] = []
            uri = fill(uri, os.environ, unset.append)
            if unset and unset != ["CRONCE_MONGO_URI"]:
                raise InvalidConfig(
                    [Problem(tree.places["mongo_uri"], unset_message(name)) for name in unset]
                )
            return str(uri) or None
    if problems:
        raise InvalidConfig(problems)
    return None
