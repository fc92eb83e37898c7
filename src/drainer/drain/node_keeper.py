"""The only writer of a Node."""

import logging
from collections.abc import Callable
from dataclasses import replace

from drainer.drain.ports import Cluster
from drainer.errors import Conflict, Unavailable
from drainer.model.marks import Marks
from drainer.model.notice import Notice
from drainer.model.objects import Node

log = logging.getLogger(__name__)

_ATTEMPTS = 5
_EXCLUDE_RETRY_SECONDS = 5


class NodeGone(Exception):
    """The Node was deleted, or another took its name."""


class NodeKeeper:
    """`node` is the newest that has been seen or written."""

    def __init__(self, cluster: Cluster, node: Node) -> None:
        self.node = node
        self.label_is_refused = False
        self._cluster = cluster
        self._watched_version = node.version
        self._exclude_at = 0.0

    def see(self, watched: Node | None) -> None:
        watched = self._same(watched)
        if watched.version != self._watched_version:  # otherwise our own write may be newer
            self.node, self._watched_version = watched, watched.version

    def reread(self) -> None:
        self.node = self._same(self._cluster.node(self.node.name))

    def amend(self, change: Callable[[Node], Node]) -> None:
        """Read, change, write: several drains and a kubelet may all be writing this Node."""
        for _ in range(_ATTEMPTS):
            wanted = change(self.node)
            if wanted == self.node:
                return
            try:
                saved = self._cluster.save_node(self.node, wanted)
            except Conflict:
                self.reread()
            else:
                self.node = replace(saved, marks=wanted.marks) if saved.sealed else saved
                return
        raise Conflict(f"node {self.node.name} keeps changing")

    def cordon(self, instance_id: str) -> None:
        self.amend(lambda node: _cordoned(node, instance_id))

    def cordon_as_sibling(self, instance_id: str) -> None:
        self.amend(
            lambda node: (
                node if node.cordoned else _cordoned(node, instance_id).marked(left_service=True)
            )
        )

    def join(self, instance_id: str, notice: Notice) -> Notice:
        """Cordon and record the notice. Returns it as it is recorded."""

        def joined(node: Node) -> Node:
            node = _cordoned(node, instance_id)
            marks = node.marks.joined_by(node.marks.recognised(notice))
            # A person's cordon is that person's to remove.
            ours = marks.cordoned and not notice.traits.by_hand
            return replace(node, marks=replace(marks, cordoned=ours))

        self.amend(joined)
        return self.node.marks.recognised(notice)

    def exclude(self, now: float) -> None:
        """A policy that refuses the label must not hold up the drain."""
        if self.node.excluded or now < self._exclude_at:
            return
        try:
            self.amend(
                lambda n: n if n.excluded else replace(n, excluded=True).marked(excluded=True)
            )
            log.info("Excluded the node from load balancers")
        except Unavailable as error:
            log.warning(f"The node is not excluded from load balancers: {error}")
            self.label_is_refused = error.is_refusal
            self._exclude_at = now + _EXCLUDE_RETRY_SECONDS

    def restore(self) -> bool:
        """Remove what is ours. False if the node has changed: a new drain may have begun."""
        node = self.node
        wanted = replace(
            node,
            cordoned=node.cordoned and not node.marks.cordoned,
            excluded=node.excluded and not node.marks.excluded,
            marks=Marks(),
        )
        try:
            self.node = self._cluster.save_node(node, wanted)
        except Conflict:
            return False
        return True

    def _same(self, current: Node | None) -> Node:
        if current is None or current.uid != self.node.uid:
            raise NodeGone(self.node.name)
        # Beside marks that must not be overwritten, ours last as long as this keeper.
        return replace(current, marks=self.node.marks) if current.sealed else current


def _cordoned(node: Node, instance_id: str) -> Node:
    return replace(node, cordoned=True).marked(
        cordoned=node.marks.cordoned or not node.cordoned,
        instance_id=instance_id or node.marks.instance_id,
    )
