"""A cluster that a plan cannot write: each write returns what it would have stored."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from drainer.drain.availability.peers import Reader, by_workload
from drainer.drain.ports import Cluster
from drainer.model.drain_state import DrainState
from drainer.model.objects import Detachment, Node, Pod, PodQuery
from drainer.model.placement import Placed, Site
from drainer.model.selector import Operator

_READS = (
    *("node", "nodes", "sites", "pods", "pods_matching", "placed_pods", "pdbs", "pvc"),
    *("spec_of", "replica_set", "services"),
)


class ReadOnlyCluster:
    """Of the real cluster's methods, only those in _READS can be reached through it."""

    def __init__(self, cluster: Cluster, *, may_detach: bool = False) -> None:
        """`may_detach` is for planning a drain that will have rights which the caller lacks."""
        self._cluster, self._may_detach = cluster, may_detach
        self._list_once = cache(lambda query: by_workload(cluster.pods_matching(query)))

    def __getattr__(self, name: str) -> Any:
        if name not in _READS:
            raise AttributeError(f"a plan may not call {name}")
        return getattr(self._cluster, name)

    def peer_reader(self, query: PodQuery) -> Reader:
        return lambda: self._list_once(query)

    def may_detach(self) -> bool:
        return self._may_detach or self._cluster.may_detach()

    def save_node(self, old: Node, new: Node) -> Node:
        return new

    def detach(self, pod: Pod, detachment: Detachment) -> Pod:
        return replace(pod, detachment=detachment)

    def reattach(self, pod: Pod) -> Pod:
        return replace(pod, detachment=None)


class WholeCluster(ReadOnlyCluster):
    """For a plan of every node: it lists all nodes and pods once, and answers from those."""

    def __init__(self, cluster: Cluster, namespace: str = "", *, may_detach: bool = False) -> None:
        """With `namespace`, the cluster has no pods but that namespace's."""
        super().__init__(cluster, may_detach=may_detach)
        self._sites = {site.node.name: site for site in cluster.sites()}
        self._placed: dict[str, list[Placed]] = defaultdict(list)
        for placed in (everything := cluster.placed_pods(None, namespace)):
            self._placed[placed.pod.node].append(placed)
        self._peers = by_workload(placed.pod for placed in everything)

    @property
    def nodes_with_pods(self) -> list[Node]:
        """By name. A pod can be bound to a Node that does not exist."""
        return [self.node(name) or Node(name, "") for name in sorted(self._placed) if name]

    def peer_reader(self, query: PodQuery) -> Reader:
        return lambda: self._peers

    def node(self, name: str) -> Node | None:
        """Where Nodes may not be listed, each is taken to be healthy."""
        if not self._sites:
            return Node(name, name)
        return site.node if (site := self._sites.get(name)) else None

    def nodes(self, *, marked: bool = False) -> Iterator[Node]:
        nodes = (site.node for site in self._sites.values())
        return (n for n in nodes if not marked or n.is_unreadable or n.drain_state != DrainState())

    def sites(self) -> list[Site]:
        return list(self._sites.values())

    def placed_pods(self, node_name: str) -> list[Placed]:
        return self._placed.get(node_name, [])

    def pods(self, node_name: str) -> list[Pod]:
        return [placed.pod for placed in self.placed_pods(node_name)]

    def pods_matching(self, query: PodQuery) -> list[Pod]:
        """Tries only the pods that have the rarest of the labels that the query requires."""
        choices = [
            [self._by_label.get((query.namespace, each.key, value), []) for value in each.values]
            for each in query.selector.requirements
            if each.operator is Operator.IN
        ]
        everything = [self._by_label.get((query.namespace, "", ""), [])]
        fewest = min([everything, *choices], key=lambda lists: sum(map(len, lists)))
        return [pod for pods in fewest for pod in pods if query.selector.matches(pod.labels)]

    @cached_property
    def _by_label(self) -> dict[tuple[str, str, str], list[Pod]]:
        """By namespace, key and value. An empty namespace, or key and value, stands for any."""
        index = defaultdict(list)
        for pod in (placed.pod for own in self._placed.values() for placed in own):
            for key, value in (("", ""), *pod.labels.items()):
                index[pod.namespace, key, value].append(pod)
                index["", key, value].append(pod)
        return index
