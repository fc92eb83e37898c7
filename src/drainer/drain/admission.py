"""The admit phase: which pods may go now. A gate holds a pod that the rules would let go."""

from collections.abc import Sequence

from drainer.clock import Clock
from drainer.drain.narration import drain_key
from drainer.drain.node_keeper import NodeKeeper
from drainer.drain.ports import Cluster
from drainer.drain.rules import Situation, judge
from drainer.drain.surge import Surge
from drainer.model.objects import Pod
from drainer.model.verdicts import Verdict


class Admission:
    def __init__(self, cluster: Cluster, keeper: NodeKeeper, clock: Clock) -> None:
        self.rest_seconds = 0.0
        self._keeper, self._clock = keeper, clock
        self._surge = Surge(cluster)

    def admit(self, pods: Sequence[Pod], situation: Situation) -> list[Verdict]:
        verdicts = judge(pods, situation)
        # Passes cost more on a full node; resting in proportion keeps the total linear.
        self.rest_seconds = min(0.25, 3 * (self._clock.now() - situation.now))
        return verdicts

    def follow_up(self, verdicts: list[Verdict], situation: Situation) -> list[Verdict]:
        """What is done for held pods, once no eviction is kept waiting by it."""
        if not situation.policy.surge:
            return verdicts
        key = drain_key(self._keeper.node)
        return [self._surge.applied(verdict, key, situation.now) for verdict in verdicts]
