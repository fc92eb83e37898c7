"""What a drain watches of a workload, and what it leaves to the workload's PDB."""

from dataclasses import replace

import pytest

from drainer.model.objects import Node, Pdb
from drainer.model.policy import Policy
from drainer.model.selector import Selector
from drainer.model.snapshot import Pdbs, Snapshot
from drainer.model.workloads import WorkloadSpec
from drainer.observe.lookups import Lookups
from drainer.observe.queries import by_workload
from drainer.observe.workloads import Workloads
from tests.unit.surveying import NOW, STATEFUL_SET, Objects, clock_at, node, pod

WEB = {"labels": {"app": "web", "pod-template-hash": "5d"}}
FIVE_OF_SIX = Pdb("apps", "web", "1", Selector(), healthy=5, desired=5, expected=6)


class Drain:
    """Takes snapshots as a drain does, and is the source of their peers."""

    def __init__(self, spec=None, other=None, may_detach=False, **facts):
        self.reads, self.watched, self._may_detach = 0, set(), may_detach
        self._pods = [pod("here", **WEB, **facts), pod("peer", "z", **WEB, **facts)]
        self._cluster = Objects(self._pods, [other or Node("z", "z")], spec or WorkloadSpec(6))
        lookups = Lookups(self._cluster, clock_at(NOW))
        self._workloads = Workloads(self, lookups, Policy(), clock_at(NOW))

    def look(self, after=0, **pdb):
        self.watched, pdbs = set(), Pdbs([replace(FIVE_OF_SIX, **pdb)])
        known = Snapshot(NOW + after, node("m"), pdbs=pdbs, may_detach=self._may_detach)
        self._workloads.add_to([known], self._pods[:1])
        assert self.watched in ({"peers", "nodes"}, set())
        return bool(self.watched)

    def pods(self, query):
        self.reads += 1
        return by_workload(self._pods[1:])

    def marked(self):
        return {each.name: each for each in self._cluster.nodes(marked=True)}

    def keep_current(self, query):
        self.watched.add("peers" if query else "nodes")


@pytest.mark.parametrize(
    ("workload", "pdb", "is_watched"),
    [
        ({}, {}, False),
        ({}, {"processed": False}, True),
        ({}, {"healthy": 4}, True),
        ({}, {"desired": 1}, True),
        ({}, {"selector": None}, True),
        ({"spec": WorkloadSpec(2)}, {}, True),  # four of the PDB's pods are another workload's
        ({"spec": WorkloadSpec(6, min_ready_seconds=1)}, {}, True),
        ({"spec": WorkloadSpec(6, may_surge=True)}, {}, False),
        ({"spec": WorkloadSpec(6, may_surge=True), "may_detach": True}, {}, True),
        ({"owner": STATEFUL_SET}, {}, True),
        ({"other": node("z")}, {}, False),
        ({"other": node("z", 115)}, {}, True),  # it ranks lower, so this node keeps its pod
        ({"other": Node("z", "z", silent_since=1)}, {}, True),
    ],
)
def test_when_the_peers_are_watched(workload, pdb, is_watched):
    assert Drain(**workload).look(**pdb) == is_watched


def test_unwatched_peers_are_read_again_after_a_minute_or_when_the_pdb_falls_short():
    drain, reads = Drain(), []

    for after, healthy in [(0, 5), (59, 6), (60, 5), (61, 5), (62, 4)]:
        drain.look(after, healthy=healthy)
        reads.append(drain.reads)

    assert reads == [1, 1, 2, 2, 3]
