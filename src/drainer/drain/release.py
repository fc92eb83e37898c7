"""The wait phase: what must still happen, once pods are going, before the node can be let go."""

import logging
from collections.abc import Callable, Sequence

from drainer.drain import volumes
from drainer.drain.node_keeper import NodeKeeper
from drainer.drain.ports import Cluster, Feed
from drainer.drain.rules import Situation, should_exclude
from drainer.model.checkpoint import Progress
from drainer.model.verdicts import Action, Hold, Verdict

log = logging.getLogger(__name__)

_LABEL_PATIENCE_SECONDS = 15


class Release:
    def __init__(
        self,
        cluster: Cluster,
        keeper: NodeKeeper,
        traffic: Callable[[bool], list[Hold]],
        progress: Progress,
    ) -> None:
        self.emptied_at, self.has_volumes = progress.emptied_at, progress.has_volumes
        self._keeper, self._traffic = keeper, traffic
        self._volumes = volumes.Volumes(cluster)
        self._awaits_volumes = False

    def holds(self, feed: Feed, verdicts: Sequence[Verdict], situation: Situation) -> list[Hold]:
        now = situation.now
        # Remembered, because the Node drops a volume before it has detached.
        self.has_volumes |= self._keeper.node.has_volumes or any(v.pod.claims for v in verdicts)
        if should_exclude(verdicts, situation):
            self._keeper.exclude(now)
        if any(verdict.action not in (Action.SKIP, Action.GIVE_UP) for verdict in verdicts):
            self.emptied_at = None
            return []
        self.emptied_at = self.emptied_at or now
        holds = []
        if self.has_volumes and not situation.dead and now < self.emptied_at + volumes.WAIT_SECONDS:
            holds = self._volumes.holds(feed, [verdict.pod for verdict in verdicts], now)
        elif self._awaits_volumes:
            log.warning("No longer waiting for volumes to detach")
        self._awaits_volumes = bool(holds)
        may_be_labelled = self._keeper.node.excluded or (
            not self._keeper.label_is_refused and now < self.emptied_at + _LABEL_PATIENCE_SECONDS
        )
        return holds + self._traffic(
            situation.policy.exclude_from_load_balancers and may_be_labelled
        )
