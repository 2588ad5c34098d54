"""A pytest plugin that shares the tests out among the workers of `--dist loadgroup`."""

import gc

import pytest

# The run ends with the shortest tests, so that no worker is left with a long one.
_LAST = ("upgrade", "integration", "support", "unit")


def _uses_a_module_fixture(item: pytest.Function) -> bool:
    return any(each[-1].scope == "module" for each in item._fixtureinfo.name2fixturedefs.values())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    rank = {folder: number for number, folder in enumerate(_LAST)}
    items.sort(key=lambda item: rank.get(item.path.parent.name, -1))
    for item in filter(_uses_a_module_fixture, items):
        # Each worker that got one of them would start the module's nodes, or its browser.
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


def pytest_collection_finish() -> None:
    # The modules and the items last for the whole run, and every full collection would walk them.
    gc.freeze()
