"""The order in which parallel workers take the tests, to keep the cores busy to the end."""

from zlib import crc32

import pytest


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in a hook of the same name
def pytest_collection_modifyitems(config, items):
    if not hasattr(config, "workerinput"):  # a run without workers keeps the files' order
        return
    for item in filter(_shares_a_fixture_with_its_module, items):
        item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=_turn)


def _turn(item):
    """Long tests start first, and the quick unit tests fill the gaps at the end.

    The rest are mixed, the same way every time, so that some compute while others wait.
    """
    if item.get_closest_marker("long"):
        return -1
    mixed = crc32(item.nodeid.encode()) / 2**32
    folder = item.path.parent.name
    if folder == "unit":
        return 1 + mixed
    # Many of these compute for ten seconds or more, so none of them may be among the last.
    return 0.8 * mixed if folder in ("simulation", "packaging") else mixed


def _shares_a_fixture_with_its_module(item):
    definitions = item._fixtureinfo.name2fixturedefs.values()
    return any(each[-1].scope == "module" for each in definitions)
