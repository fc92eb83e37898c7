"""The gate that keeps each workload's last ready pod, by the rule in serving.py."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from drainer.clock import Clock
from drainer.drain import serving
from drainer.drain.causes import with_cause
from drainer.drain.kin import Kinship
from drainer.drain.node_keeper import NodeKeeper
from drainer.drain.observer import Observer
from drainer.drain.ports import Cluster
from drainer.drain.rules import Situation, is_hurried
from drainer.drain.serving import Decision, Need
from drainer.drain.volumes import Claims
from drainer.errors import Unavailable
from drainer.model.objects import Node, Pod, Workload
from drainer.model.verdicts import Action, Reason, Verdict

_SECOND_LOOK_SECONDS = 1  # for an eviction that the keeper's duplicate has on its way
_NO_PROMISE_SECONDS = 12  # longer than any call lasts: the keeper's drain is not running
_MAX_REMEMBERED = 500
_UNTIL_REPLACED = "kept until another is ready on a node that stays"


class LastPods:
    def __init__(
        self,
        cluster: Cluster,
        keeper: NodeKeeper,
        observer: Observer,
        clock: Clock,
        joining: Callable[[], str],
    ) -> None:
        self.unspared: set[str] = set()  # pods, by UID, whose going leaves no ready pod
        self._keeper, self._marked, self._joining = keeper, observer.marked_nodes, joining
        self._kinship = Kinship(cluster, clock, lambda query: observer.watch_kin(query).items)
        self._claims = Claims(cluster)
        self._relying: set[str] = set()  # pods that are let go because another serves
        self._yielding_since: dict[tuple[Workload, str], float] = {}

    def gate(self, verdicts: list[Verdict], situation: Situation) -> list[Verdict]:
        now, last = situation.now, last_pods(verdicts, situation)
        self._relying.intersection_update(situation.sending)
        self.unspared -= {v.pod.uid for v in verdicts if _may_be_kept(v, situation)}
        if not last:
            return verdicts
        decided = self._decide(last, verdicts, now)
        self._record([d for d in decided.values() if isinstance(d, Decision)], now)
        pinned = {v.pod.workload for v in verdicts if v.reason is Reason.PINNED}
        gated, plain = {}, {verdict.pod.uid: verdict for verdict in verdicts}
        for workload, pod in last.items():
            decision, is_in_time = decided[workload], now < serving.keep_until(pod, self._own, now)
            if is_in_time and workload not in pinned and not is_hurried(pod):
                if hold := self._hold(workload, pod, decision, now):
                    gated[pod.uid] = hold
                    continue
                if isinstance(decision, Decision) and decision.stand_in:
                    gated[pod.uid] = replace(plain[pod.uid], stand_in=decision.stand_in)
                    self._relying.add(pod.uid)
            if isinstance(decision, Decision) and decision.need in (Need.LONE, Need.REPLACEMENT):
                self.unspared.add(pod.uid)
        return list((plain | gated).values())

    def take_over_notes(self, verdicts: Sequence[Verdict], situation: Situation) -> None:
        """For a queued drain: the Nodes ahead of it will have been deleted by its turn."""
        tags = {workload.tag for workload in last_pods(verdicts, situation)}
        self._kinship.replicated |= tags & _noted(self._own, self._marked.items())
        self._record([], situation.now)

    @property
    def _own(self) -> Node:
        return self._keeper.node

    def _decide(
        self, last: Mapping[Workload, Pod], verdicts: Sequence[Verdict], now: float
    ) -> Mapping[Workload, Decision | Unavailable]:
        try:
            marked = self._marked.items()  # before the pods
        except Unavailable as error:
            _decided(self._kinship, last, verdicts, self._own, [], now)  # pairs are still noted
            return dict.fromkeys(last, error)
        return _decided(self._kinship, last, verdicts, self._own, marked, now)

    def _record(self, decisions: Collection[Decision], now: float) -> None:
        """Before anything is evicted, so that it outlives this invocation."""
        # A promise is for the whole node, so none is made while a last pod is on its way out.
        promised = {uid for each in decisions for uid in each.dependants if not self._relying}
        withdrawn = {each.keeper.uid for each in decisions if each.keeper}
        tags = sorted(self._kinship.replicated)[:_MAX_REMEMBERED]

        def recorded(node: Node) -> Node:
            keeps_for = (node.marks.keeps_for | promised) - withdrawn
            return node.marked(keeps_for=keeps_for, replicated=node.marks.replicated.union(tags))

        self._keeper.note(recorded, now)

    def _hold(
        self, workload: Workload, pod: Pod, decision: Decision | Unavailable, now: float
    ) -> Verdict | None:
        kept = partial(_kept, workload, pod)
        if isinstance(decision, Unavailable):
            return kept(f"kept while its others cannot be seen: {decision}")
        if decision.need is Need.NONE:
            return None
        if keeper := decision.keeper:
            if self._has_promised(keeper, workload, now):
                return None
            return kept(f"agreeing with node {keeper.name} on which of the two keeps its pod")
        if _awaits_replacement(pod, decision, self._claims, now):
            elsewhere = [each for each in decision.kin.pods if each.node != pod.node]
            return with_cause(kept(_UNTIL_REPLACED), elsewhere)
        joining = self._joining()
        return kept(f"kept while {joining}", Reason.JOINING_NODE) if joining else None

    def _has_promised(self, keeper: Node, workload: Workload, now: float) -> bool:
        own = self._own
        if keeper.uid in own.marks.keeps_for:
            return False  # it may be relying on us
        waited = now - self._yielding_since.setdefault((workload, keeper.uid), now)
        is_promised = own.uid in keeper.marks.keeps_for
        return waited >= (_SECOND_LOOK_SECONDS if is_promised else _NO_PROMISE_SECONDS)


def last_pods(verdicts: Iterable[Verdict], situation: Situation) -> dict[Workload, Pod]:
    """Of each workload, the one that goes last. Duplicates of this drain choose the same."""
    candidates = [verdict for verdict in verdicts if _may_be_kept(verdict, situation)]
    candidates.sort(key=lambda v: (is_hurried(v.pod), v.action is Action.RETRY, v.pod.name))
    return {v.pod.workload: v.pod for v in reversed(candidates) if v.pod.workload}


def _may_be_kept(verdict: Verdict, situation: Situation) -> bool:
    pod = verdict.pod
    is_ours_to_send = verdict.should_go and pod.uid not in situation.sending
    return is_ours_to_send and pod.is_serving and not situation.budgets.covering(pod)


def forecast(
    cluster: Cluster, clock: Clock, node: Node, verdicts: list[Verdict], situation: Situation
) -> list[Verdict]:
    """The verdicts as the gate would first give them, from reads alone."""
    now, last = situation.now, last_pods(verdicts, situation)
    if not last:
        return verdicts
    kinship = Kinship(cluster, clock, lambda query: partial(cluster.pods_matching, query))
    marked, claims, held = list(cluster.nodes(marked=True)), Claims(cluster), {}
    for workload, decision in _decided(kinship, last, verdicts, node, marked, now).items():
        if isinstance(decision, Unavailable):
            raise decision
        pod = last[workload]
        if not is_hurried(pod) and (
            decision.keeper or _awaits_replacement(pod, decision, claims, now)
        ):
            held[pod.uid] = _kept(workload, pod, _UNTIL_REPLACED)
    return [held.get(verdict.pod.uid, verdict) for verdict in verdicts]


def _decided(
    kinship: Kinship,
    last: Mapping[Workload, Pod],
    verdicts: Sequence[Verdict],
    own: Node,
    marked: Sequence[Node],
    now: float,
) -> dict[Workload, Decision | Unavailable]:
    by_name = {node.name: node for node in marked}
    kins = kinship.of(last, (verdict.pod for verdict in verdicts), _noted(own, marked), now)
    return {
        w: kin if isinstance(kin, Unavailable) else serving.decide(last[w], kin, own, by_name, now)
        for w, kin in kins.items()
    }


def _noted(own: Node, marked: Iterable[Node]) -> frozenset[str]:
    return own.marks.replicated.union(*(node.marks.replicated for node in marked))


def _awaits_replacement(pod: Pod, decision: Decision, claims: Claims, now: float) -> bool:
    """Not if the replacement needs a volume that this pod holds."""
    return decision.need is Need.REPLACEMENT and not claims.bind_to_one_node(
        pod.namespace, serving.shared_claims(pod, decision.kin), now
    )


def _kept(workload: Workload, pod: Pod, why: str, reason: Reason = Reason.LAST_READY) -> Verdict:
    return Verdict(pod, Action.HOLD, reason, f"the last ready pod of {workload}: {why}")
