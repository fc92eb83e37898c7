"""The only writer of a Node."""

import logging
from collections.abc import Callable
from dataclasses import replace

from drainer.drain.ports import Cluster
from drainer.errors import Conflict, Unavailable
from drainer.model.deadline import open_notices
from drainer.model.marks import Marks, Turn
from drainer.model.notice import Notice
from drainer.model.objects import OUT_OF_SERVICE, Node, Taint
from drainer.model.orders import Command, Order

log = logging.getLogger(__name__)

_ATTEMPTS = 5
_RETRY_SECONDS = 5
_TAINT = Taint(OUT_OF_SERVICE, "nodeshutdown", "NoExecute")


class NodeGone(Exception):
    """The Node was deleted, or another took its name."""


class NodeKeeper:
    """`node` is the newest that has been seen or written."""

    def __init__(self, cluster: Cluster, node: Node) -> None:
        self.node = node
        self.label_is_refused = False
        self._cluster = cluster
        self._watched_version = node.version
        self._exclude_at = self._note_at = 0.0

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

    def note(self, change: Callable[[Node], Node], now: float) -> None:
        """A change that no eviction should wait for. The caller offers it again in every pass."""
        try:
            if now >= self._note_at:
                self.amend(change)
        except Unavailable as error:
            log.warning(f"Going on without a note on the node: {error}")
            self._note_at = now + _RETRY_SECONDS

    def cordon(self, instance_id: str) -> None:
        self.amend(lambda node: _cordoned(node, instance_id))

    def cordon_as_sibling(self, instance_id: str) -> None:
        self.amend(
            lambda node: (
                node if node.cordoned else _cordoned(node, instance_id).marked(left_service=True)
            )
        )

    def join(self, instance_id: str, notice: Notice, turn: Turn | None = None) -> Notice:
        """Cordon, and record the notice and the drain's first turn. Returns it as recorded."""

        def joined(node: Node) -> Node:
            own = node.marks.recognised(notice)
            if node.marks.order(Command.CANCEL, own):
                return node  # it has been called off
            node = _cordoned(node, instance_id)
            if notice.traits.by_hand:  # a person's cordon is that person's to remove
                by_hand = node.marks.cordoned or node.marks.cordoned_by_hand
                node = node.marked(cordoned=False, cordoned_by_hand=by_hand)
            marks = node.marks.joined_by(own)
            is_alone = turn and not node.marks.recorded(own) and not _drained_for(node, turn.since)
            if turn and (is_alone or not marks.turn):
                marks = replace(marks, turn=turn)
            return replace(node, marks=marks)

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
            self._exclude_at = now + _RETRY_SECONDS

    def give(self, order: Order) -> None:
        self.amend(lambda node: replace(node, marks=node.marks.with_order(order)))

    def call_off(self, order: Order) -> None:
        """Record a cancel, and undo our cordon and label unless another notice needs them."""

        def called_off(node: Node) -> Node:
            node = replace(node, marks=node.marks.with_order(order))
            if node.marks.is_going or open_notices(node.marks, order.at):
                return node
            node = node.marked(cordoned=node.marks.cordoned or node.marks.cordoned_by_hand)
            return _undone(node).marked(cordoned=False, cordoned_by_hand=False, excluded=False)

        self.amend(called_off)

    def taint(self, instance_id: str) -> None:
        """Out of service. Only for a machine that EC2 has just said is off."""

        def tainted(node: Node) -> Node:
            if node.out_of_service or node.sealed:  # we could not record that it is ours
                return node
            node = replace(node, taints=(*node.taints, _TAINT))
            return node.marked(tainted=True, instance_id=instance_id)

        self.amend(tainted)

    def untaint(self) -> None:
        def untainted(node: Node) -> Node:
            if not node.marks.tainted:
                return node
            taints = tuple(taint for taint in node.taints if replace(taint, added="") != _TAINT)
            marks = replace(node.marks, tainted=False)
            is_bare = marks == Marks(instance_id=marks.instance_id)
            return replace(node, taints=taints, marks=Marks() if is_bare else marks)

        self.amend(untainted)

    def restore(self) -> bool:
        """Undo a drain's changes. False if there are none, or a new drain may have begun."""
        node = self.node
        kept = Marks(node.marks.instance_id, tainted=True) if node.marks.tainted else Marks()
        if (wanted := replace(_undone(node), marks=kept)) == node:
            return False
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


def _drained_for(node: Node, now: float) -> bool:
    return any(notice.evicts for notice in open_notices(node.marks, now))


def _undone(node: Node) -> Node:
    return replace(
        node,
        cordoned=node.cordoned and not node.marks.cordoned,
        excluded=node.excluded and not node.marks.excluded,
    )


def _cordoned(node: Node, instance_id: str) -> Node:
    return replace(node, cordoned=True).marked(
        cordoned=node.marks.cordoned or not node.cordoned,
        instance_id=instance_id or node.marks.instance_id,
    )
