"""The wait phase: what must still happen, once pods are going, before the node can be let go."""

import logging
from collections.abc import Callable, Iterable, Sequence

from drainer.drain import volumes
from drainer.model.checkpoint import Progress
from drainer.model.decisions import Action, Decision, Hold
from drainer.model.drain_state import WorkloadNotes
from drainer.model.snapshot import Snapshot
from drainer.nodes.writer import NodeWriter
from drainer.ports import Cluster, NodeWatch

log = logging.getLogger(__name__)

_EXCLUDE_AHEAD_SECONDS = 30
_LABEL_WAIT_SECONDS = 15  # for the exclusion label to be written, after failures


class AfterPods:
    def __init__(
        self,
        cluster: Cluster,
        writer: NodeWriter,
        traffic: Callable[[bool], list[Hold]],
        progress: Progress,
    ) -> None:
        self.emptied_at, self.has_volumes = progress.emptied_at, progress.has_volumes
        self._writer, self._traffic = writer, traffic
        self._volumes = volumes.Volumes(cluster)
        self._awaits_volumes = False

    def holds(
        self,
        watch: NodeWatch,
        decisions: Sequence[Decision],
        snapshot: Snapshot,
        notes: WorkloadNotes,
    ) -> list[Hold]:
        """`notes` go along if the Node is written, which saves them a write of their own."""
        now = snapshot.now
        # Remembered, because the Node drops a volume before it has detached.
        self.has_volumes |= self._writer.node.has_volumes or any(v.pod.pvcs for v in decisions)
        if should_exclude(decisions, snapshot):
            self._writer.exclude(now, notes)
        if any(decision.action not in (Action.SKIP, Action.GIVE_UP) for decision in decisions):
            self.emptied_at = None
            return []
        self.emptied_at = self.emptied_at or now
        holds = []
        if self.has_volumes and not snapshot.dead and now < self.emptied_at + volumes.WAIT_SECONDS:
            holds = self._volumes.holds(watch, [decision.pod for decision in decisions], now)
        elif self._awaits_volumes:
            log.warning("No longer waiting for volumes to detach")
        self._awaits_volumes = bool(holds)
        may_be_labelled = self._writer.node.excluded or (
            not self._writer.label_is_refused and now < self.emptied_at + _LABEL_WAIT_SECONDS
        )
        return holds + self._traffic(
            snapshot.policy.exclude_from_load_balancers and may_be_labelled
        )


def should_exclude(decisions: Iterable[Decision], snapshot: Snapshot) -> bool:
    """Whether to exclude the node from load balancers now.

    Any earlier, and the label cuts off an ingress pod that a PDB keeps here.
    """
    if not snapshot.policy.exclude_from_load_balancers:
        return False
    if (gone_at := snapshot.deadline.gone_at) is not None:
        ahead = min(_EXCLUDE_AHEAD_SECONDS, (gone_at - snapshot.began_at) / 4)
        if snapshot.now >= gone_at - ahead:
            return True
    # A pod whose eviction has not been answered may yet turn out to be blocked.
    return not any(v.held_back or v.action is Action.EVICT for v in decisions)
