"""Whatever people built on a release goes on working."""

import json

import pytest
import yaml

from tests.upgrade import recordings
from tests.upgrade.digests import digests
from tests.upgrade.releases import RELEASES

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=str)


def recorded(release, name):
    return json.loads((release.folder / name).read_text())


def test_its_keys_commands_fields_routes_metrics_and_names_are_all_there(cluster, release):
    today, broken = recordings.take_surface(cluster, release), []
    for name, then in recorded(release, "surface.json").items():
        if now := today.get(name):
            broken += [f"{name} has lost: {each}" for each in then["offers"] if each not in now["offers"]]
            broken += [f"{name} now needs: {each}" for each in now["needs"] if each not in then["needs"]]
        else:
            broken.append(f"{name} is gone")
    assert broken == []


def test_the_same_yaml_gives_the_same_definitions(release):
    """Or old and new nodes would each take the other's jobs for an edit, and only one side would run them."""
    today = json.loads(json.dumps(digests(release.folder / "every-key.yaml")))
    assert today == recorded(release, "digests.json")


def test_that_yaml_uses_every_key_and_every_value(release):
    def used(name, value):
        if isinstance(value, dict):
            for key, each in value.items():
                yield name, key
                yield from used(f"{name}.{key}", each)
        else:
            yield from ((name, f"value {each}") for each in (value if isinstance(value, list) else [value]))

    document = yaml.safe_load((release.folder / "every-key.yaml").read_text())
    sections = [(name, document[name]) for name in ("cluster", "python")]
    sections += [("jobs.*", job) for job in document["jobs"].values()]
    offered = {
        (name.removeprefix("yaml "), each)
        for name, part in recorded(release, "surface.json").items()
        for each in part["offers"]
        if name.startswith("yaml ") and not each.startswith("default ")
    }
    assert offered
    assert offered - {each for section in sections for each in used(*section)} == set()
