"""Which changes end a drain's wait early. Any other is seen at its next tick."""

from types import SimpleNamespace

import pytest

from drainer.kube import node_watch
from drainer.model.objects import Node, Pdb


@pytest.mark.parametrize(
    ("watched", "changed", "for_other_nodes", "wakes"),
    [
        ("poddisruptionbudgets", Pdb("apps", "web", allowed=1), False, True),
        ("poddisruptionbudgets", Pdb("apps", "web", allowed=0), True, False),
        ("poddisruptionbudgets", Pdb("apps", "other", allowed=1), True, False),
        ("poddisruptionbudgets", None, False, True),
        ("nodes", Node("other", "other"), True, True),
        ("nodes", Node("other", "other"), False, False),
    ],
)
def test_a_change_wakes_only_a_drain_that_waits_for_it(
    monkeypatch, watched, changed, for_other_nodes, wakes
):
    callbacks = {}

    def informer(_transport, listing, on_change):
        callbacks[listing.path.rpartition("/")[2]] = on_change
        return SimpleNamespace(items=list, reset=lambda *_: None)

    monkeypatch.setattr(node_watch, "Informer", informer)
    watch = node_watch.KubeNodeWatch(None, Node("own", "own"))
    watch.pdbs(["apps"])
    watch.watch_marked_nodes()
    watch.wait(0, for_other_nodes=for_other_nodes, for_pdbs={"apps/web"})

    callbacks[watched](changed)

    assert watch._changed.is_set() == wakes
