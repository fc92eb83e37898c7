"""Finds an instance's Node. `providerID` decides; an IP counts only for a Node that has none."""

import logging
from collections.abc import Iterator
from ipaddress import ip_address

from drainer.aws.instances import Instance
from drainer.errors import Unavailable
from drainer.model.objects import Node
from drainer.ports import Cluster

log = logging.getLogger(__name__)


def likely_names(instance: Instance) -> list[str]:
    host, _, domain = instance.dns_name.partition(".")
    names = [instance.dns_name, f"{instance.id}.{domain}" if domain else "", instance.id, host]
    for address in instance.addresses[:1]:
        if ":" not in address:
            names += [f"ip-{address.replace('.', '-')}", address]
    return [name for name in dict.fromkeys(names) if name]


class Finder:
    """All lookups share one scan of the Node list, which is read only as far as they need."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._scan: Iterator[Node] | None = None
        self._by_instance: dict[str, Node] = {}
        self._without_provider_id: list[Node] = []

    def find(self, instance: Instance) -> Node | None:
        """Prefers a live Node: a kubelet that registers under a new name leaves a stale one."""
        if self._scan is not None:  # continuing the scan costs less than guessing names
            self._scan_for(instance.id)
        named = self.by_name(instance)
        return named if _is_live(named) else self.by_scan(instance) or named

    def by_name(self, instance: Instance) -> Node | None:
        if _is_live(scanned := self._by_instance.get(instance.id)):
            return scanned
        stale = None
        for name in likely_names(instance):
            node = self._cluster.node(name)
            if node and node.instance_id == instance.id:
                if _is_live(node):
                    return node
                stale = node
        return stale

    def by_scan(self, instance: Instance) -> Node | None:
        self._scan_for(instance.id)
        if node := self._by_instance.get(instance.id):
            return node
        addresses = {canonical(address) for address in instance.addresses}
        matches = [
            node
            for node in self._without_provider_id
            if addresses & set(map(canonical, node.addresses))
        ]
        if len(matches) > 1:
            names = ", ".join(sorted(node.name for node in matches))
            log.warning(
                f"Leaving {names} alone: they name no instance and share {instance.id}'s IP"
            )
        return matches[0] if len(matches) == 1 else None

    def named_instances(self) -> dict[str, Node]:
        """Every Node whose providerID names an instance, by instance id."""
        self._scan_for("")
        return dict(self._by_instance)

    def _scan_for(self, instance_id: str) -> None:
        if self._scan is None:
            self._scan, self._without_provider_id = self._cluster.nodes(), []
        try:
            while not _is_live(self._by_instance.get(instance_id)) and (
                node := next(self._scan, None)
            ):
                if not node.instance_id:
                    self._without_provider_id.append(node)
                elif not _is_live(self._by_instance.get(node.instance_id)):
                    self._by_instance[node.instance_id] = node
        except Unavailable:
            self._scan = None  # a scan that failed midway must not count as complete
            raise


def _is_live(node: Node | None) -> bool:
    return node is not None and node.silent_since is None


def canonical(address: str) -> str:
    """The address in its standard form, since an IPv6 address has many spellings."""
    try:
        return str(ip_address(address))
    except ValueError:
        return address
