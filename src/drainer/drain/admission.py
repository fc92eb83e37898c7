"""The admit phase: which pods may go now. A gate holds a pod that the rules would let go."""

from collections.abc import Sequence
from dataclasses import replace

from drainer.clock import Clock
from drainer.drain.causes import Causes
from drainer.drain.last_pods import LastPods
from drainer.drain.narration import drain_key
from drainer.drain.node_keeper import NodeKeeper
from drainer.drain.observer import Observer
from drainer.drain.outages import Outages
from drainer.drain.ports import Cluster, Surroundings
from drainer.drain.queue import Queue
from drainer.drain.rules import Situation, judge
from drainer.drain.serving import keep_until
from drainer.drain.surge import LoneSurge, Surge
from drainer.model.notice import Notice
from drainer.model.objects import Pod
from drainer.model.policy import Policy
from drainer.model.verdicts import Action, Reason, Verdict


class Admission:
    def __init__(
        self,
        cluster: Cluster,
        keeper: NodeKeeper,
        observer: Observer,
        clock: Clock,
        policy: Policy,
        surroundings: Surroundings,
        began_at: float,
    ) -> None:
        self.queue = Queue(keeper, observer.marked_nodes, policy, surroundings.traffic_seconds)
        self._keeper = keeper
        self._last_pods = LastPods(cluster, keeper, observer, clock, surroundings.joining)
        self._surge, self._lone_surge = Surge(cluster), LoneSurge(cluster, clock)
        self._causes = Causes(cluster, began_at)
        self._outages = Outages(keeper)

    @property
    def down(self) -> frozenset[str]:
        return self._outages.down

    def admit(self, notice: Notice, pods: Sequence[Pod], situation: Situation) -> list[Verdict]:
        if situation.policy.max_parallel and (turn := self._keeper.node.marks.turn):
            situation = replace(situation, began_at=max(situation.began_at, turn.since))
        self._outages.see(pods, situation)
        verdicts = judge(pods, situation, lambda ruled: self._gate(notice, ruled, situation))
        if situation.policy.keep_serving and not situation.dead:
            self._outages.expect(verdicts, self._last_pods.unspared, situation)
        return verdicts

    def abandon(self, verdicts: Sequence[Verdict]) -> None:
        self._outages.abandon(verdicts, self._last_pods.unspared)

    def follow_up(self, verdicts: list[Verdict], situation: Situation) -> list[Verdict]:
        """What is done for held pods, once no eviction is kept waiting by it."""
        verdicts = self._causes.explain(verdicts, situation.now)
        if not situation.policy.surge:
            return verdicts
        key = drain_key(self._keeper.node)
        return [self._surge.applied(verdict, key, situation.now) for verdict in verdicts]

    def _gate(self, notice: Notice, verdicts: list[Verdict], situation: Situation) -> list[Verdict]:
        policy, now = situation.policy, situation.now
        if not self.queue.admits(notice, verdicts, situation):
            if policy.keep_serving and self.queue.hold:
                self._last_pods.take_over_notes(verdicts, situation)
            queued = Action.HOLD, Reason.QUEUED, "its node waits for its turn"
            return [Verdict(v.pod, *queued) if v.should_go else v for v in verdicts]
        if situation.dead:
            return verdicts
        if policy.surge_all:
            node = self._keeper.node
            verdicts = self._lone_surge.gate(
                verdicts, drain_key(node), lambda pod: now < keep_until(pod, node, now)
            )
        return self._last_pods.gate(verdicts, situation) if policy.keep_serving else verdicts
