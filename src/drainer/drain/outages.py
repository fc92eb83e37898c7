"""Which workloads have lost their last ready pod to this drain."""

from collections import Counter
from collections.abc import Collection, Sequence

from drainer.drain.node_keeper import NodeKeeper
from drainer.drain.rules import Situation
from drainer.model.objects import Pod
from drainer.model.verdicts import Action, Reason, Verdict
from drainer.text import plain

_MAX_RECORDED = 500


class Outages:
    def __init__(self, keeper: NodeKeeper) -> None:
        self._keeper = keeper
        self._expected: dict[str, str] = {}  # the workload, by the UID of its last pod
        self._down: set[str] = set()

    @property
    def down(self) -> frozenset[str]:
        return self._keeper.node.marks.down | self._down

    def expect(
        self, verdicts: Sequence[Verdict], unspared: Collection[str], situation: Situation
    ) -> None:
        """Of the pods that may be sent now, those whose going leaves nothing ready."""
        here = _serving_by_budget(verdicts)
        for verdict in verdicts:
            pod, budget = verdict.pod, verdict.budget
            if not (verdict.should_go and pod.is_serving) or pod.uid in situation.sending:
                continue
            empties_budget = budget and budget.healthy <= (
                1 if budget.desired else here[budget.path]
            )
            if pod.workload and (pod.uid in unspared or empties_budget):
                self._expected[pod.uid] = plain(str(pod.workload))
            else:
                self._expected.pop(pod.uid, None)

    def abandon(self, verdicts: Sequence[Verdict], unspared: Collection[str]) -> None:
        """The instance is let go with these pods still on it."""
        left = [v for v in verdicts if v.pod.is_serving and v.action is not Action.SKIP]
        here = _serving_by_budget(left)
        self._down |= {
            plain(str(v.pod.workload))
            for v in left
            if v.pod.workload
            if v.pod.uid in unspared
            or v.reason in (Reason.LAST_READY, Reason.JOINING_NODE)
            or (v.budget and v.budget.healthy <= here[v.budget.path])
        }

    def see(self, pods: Sequence[Pod], situation: Situation) -> None:
        """On the Node too, since another notice's drain may be the one that tells the verdict."""
        evicted = {pod.uid for pod in pods if pod.evicted}.union(situation.accepted)
        self._down |= {name for uid, name in self._expected.items() if uid in evicted}
        if self._down and not situation.sending:
            names = sorted(self._down)[:_MAX_RECORDED]
            self._keeper.note(lambda n: n.marked(down=n.marks.down.union(names)), situation.now)


def _serving_by_budget(verdicts: Sequence[Verdict]) -> Counter[str]:
    return Counter(v.budget.path for v in verdicts if v.budget and v.pod.is_serving)
