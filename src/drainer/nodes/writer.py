"""The only writer of a Node. Each write is a change to the version that was last read."""

import logging
from collections.abc import Callable
from dataclasses import replace

from drainer.errors import Conflict, Unavailable
from drainer.model import cordons
from drainer.model.commands import OperatorCommand
from drainer.model.deadline import open_notices
from drainer.model.drain_state import DrainRecord, DrainState, WorkloadNotes
from drainer.model.notice import Notice
from drainer.model.objects import OUT_OF_SERVICE, Node, Taint, is_older
from drainer.ports import Cluster

log = logging.getLogger(__name__)

_ATTEMPTS = 5
_RETRY_SECONDS = 5
_TAINT = Taint(OUT_OF_SERVICE, "nodeshutdown", "NoExecute")


class NodeGone(Exception):
    """The Node was deleted, or another took its name."""


class NodeWriter:
    def __init__(self, cluster: Cluster, node: Node) -> None:
        self.node = node  # the newest version that has been read or written
        self.label_is_refused = False  # the load balancer exclusion cannot be set
        self._cluster = cluster
        self._exclude_at = 0.0

    def see(self, node: Node | None) -> None:
        """Takes a version from a watch or a read, unless it is older than one already seen."""
        if node is None or node.uid != self.node.uid:
            raise NodeGone(self.node.name)
        if not is_older(node.version, than=self.node.version):
            # Where the stored state must not be overwritten, ours lives in this writer alone.
            is_kept = node.is_unreadable
            self.node = replace(node, drain_state=self.node.drain_state) if is_kept else node

    def reread(self) -> None:
        self.see(self._cluster.node(self.node.name))

    def amend(self, change: Callable[[Node], Node]) -> None:
        """Applies `change` again after a conflict: other drains and the kubelet write Nodes too."""
        for _ in range(_ATTEMPTS):
            wanted = change(self.node)
            if wanted == self.node:
                return
            try:
                saved = self._cluster.save_node(self.node, wanted)
            except Conflict:
                self.reread()
            else:
                is_kept = saved.is_unreadable
                self.node = replace(saved, drain_state=wanted.drain_state) if is_kept else saved
                return
        raise Conflict(f"node {self.node.name} keeps changing")

    def cordon(self, instance_id: str) -> None:
        self.amend(lambda node: cordons.cordoned(node, instance_id))

    def cordon_as_sibling(self, instance_id: str) -> None:
        """For another terminating instance of the group, whose own drain has yet to begin."""

        def cordoned(node: Node) -> Node:
            if node.cordoned:
                return node
            return cordons.cordoned(node, instance_id).with_state(left_service=True)

        self.amend(cordoned)

    def join(self, instance_id: str, notice: Notice, record: DrainRecord | None = None) -> Notice:
        """Cordons, and adds the notice and its drain's first record. Returns the merged notice."""
        self.amend(lambda node: cordons.joined(node, instance_id, notice, record))
        return self.node.drain_state.recognised(notice)

    def exclude(self, now: float, notes: WorkloadNotes) -> None:
        """Excludes the node from load balancers. A refusal does not stop the drain."""

        def excluded(node: Node) -> Node:
            node = node.with_state(notes=node.drain_state.notes | notes)
            return node if node.excluded else replace(node, excluded=True).with_state(excluded=True)

        if self.node.excluded or now < self._exclude_at:
            return
        try:
            self.amend(excluded)
            log.info("Excluded the node from load balancers")
        except Unavailable as error:
            log.warning(f"The node is not excluded from load balancers: {error}")
            self.label_is_refused = error.is_permanent
            self._exclude_at = now + _RETRY_SECONDS

    def give(self, command: OperatorCommand) -> None:
        self.amend(lambda node: replace(node, drain_state=node.drain_state.with_command(command)))

    def call_off(self, cancel: OperatorCommand) -> None:
        """Records the cancel, and undoes our cordon and label unless another notice needs them."""

        def cancelled(node: Node) -> Node:
            state = node.drain_state.with_command(cancel)
            node = replace(node, drain_state=state)
            if state.is_going or open_notices(state, cancel.at):
                return node
            node = node.with_state(cordoned=state.cordoned or state.cordoned_by_hand)
            return cordons.undone(node).with_state(
                cordoned=False, cordoned_by_hand=False, excluded=False
            )

        self.amend(cancelled)

    def taint(self, instance_id: str) -> None:
        """Out of service. Only for a machine that EC2 has just said is off."""

        def tainted(node: Node) -> Node:
            if node.out_of_service or node.is_unreadable:  # we could not record that it is ours
                return node
            node = replace(node, taints=(*node.taints, _TAINT))
            return node.with_state(tainted=True, instance_id=instance_id)

        self.amend(tainted)

    def untaint(self) -> None:
        def untainted(node: Node) -> Node:
            if not node.drain_state.tainted:
                return node
            taints = tuple(taint for taint in node.taints if replace(taint, added="") != _TAINT)
            state = replace(node.drain_state, tainted=False)
            is_bare = state == DrainState(instance_id=state.instance_id)
            return replace(node, taints=taints, drain_state=DrainState() if is_bare else state)

        self.amend(untainted)

    def restore(self) -> bool:
        """Undo a drain's changes. False if there are none, or a new drain may have begun."""
        node = self.node
        kept = (
            DrainState(node.drain_state.instance_id, tainted=True)
            if node.drain_state.tainted
            else DrainState()
        )
        if (wanted := replace(cordons.undone(node), drain_state=kept)) == node:
            return False
        try:
            self.node = self._cluster.save_node(node, wanted)
        except Conflict:
            return False
        return True
