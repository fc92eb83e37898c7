"""The gate that keeps each workload's last ready pod, by the rule in serving.py."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from drainer.clock import Clock
from drainer.drain import serving
from drainer.drain.causes import with_cause
from drainer.drain.kin import KinViews, Scales, naming_label, queries
from drainer.drain.node_keeper import NodeKeeper
from drainer.drain.observer import Observer
from drainer.drain.ports import Cluster
from drainer.drain.rules import Situation, is_hurried
from drainer.drain.serving import Decision, Kin, Need
from drainer.drain.volumes import Claims
from drainer.errors import Unavailable
from drainer.model.objects import Node, Pod, Scale, Workload
from drainer.model.verdicts import Action, Reason, Verdict

_SECOND_LOOK_SECONDS = 1  # for an eviction that the keeper's duplicate has on its way
_NO_PROMISE_SECONDS = 12  # longer than any call lasts: the keeper's drain is not running
_GAP_SECONDS = 5  # a replacement is usually created well within this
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
        self._scales, self._claims = Scales(cluster, clock), Claims(cluster)
        self._views = KinViews(observer.watch_kin, self._scales, clock)
        self._relying: set[str] = set()  # pods that are let go because another serves
        self._several_at: dict[Workload, float] = {}
        self._yielding_since: dict[tuple[Workload, str], float] = {}

    def gate(self, verdicts: list[Verdict], situation: Situation) -> list[Verdict]:
        last = last_pods(verdicts, situation)
        self._relying = self._relying.intersection(situation.sending)
        is_relying = bool(self._relying)
        self.unspared -= {
            verdict.pod.uid for verdict in verdicts if _may_be_kept(verdict, situation)
        }
        if not last:
            return verdicts
        decided, kins = self._decide(last, verdicts, situation.now)
        self._record(decided.values(), situation.now, may_promise=not is_relying)
        pinned = {v.pod.workload for v in verdicts if v.reason is Reason.PINNED}
        held, stand_ins = {}, {}
        for workload, pod in last.items():
            decision, own = decided[workload], self._keeper.node
            may_wait = situation.now < serving.keep_until(pod, own, situation.now)
            if may_wait and workload not in pinned and not is_hurried(pod):
                if hold := self._hold(workload, pod, decision, kins[workload], situation.now):
                    held[pod.uid] = hold
                    continue
                if isinstance(decision, Decision) and decision.stand_in:
                    stand_ins[pod.uid] = decision.stand_in
            if isinstance(decision, Decision) and decision.need in (Need.LONE, Need.REPLACEMENT):
                self.unspared.add(pod.uid)
        self._relying.update(stand_ins)
        held |= {
            v.pod.uid: replace(v, stand_in=stand_ins[v.pod.uid])
            for v in verdicts
            if v.pod.uid in stand_ins
        }
        return [held.get(verdict.pod.uid, verdict) for verdict in verdicts]

    def _decide(
        self, last: Mapping[Workload, Pod], verdicts: Sequence[Verdict], now: float
    ) -> tuple[dict[Workload, Decision | Unavailable], dict[Workload, Kin]]:
        own, failures = self._keeper.node, dict[Workload, Unavailable]()
        try:
            marked = {node.name: node for node in self._marked.items()}  # before the pods
        except Unavailable as error:
            marked, failures = {}, dict.fromkeys(last, error)
        remembered = own.marks.replicated.union(*(n.marks.replicated for n in marked.values()))
        here = defaultdict(list)
        for verdict in verdicts:
            here[verdict.pod.workload].append(verdict.pod)
        kins = {}
        for workload, seen in self._views.pods_of(last).items():
            if isinstance(seen, Unavailable):
                failures[workload], seen = seen, []
            pods = [*here[workload], *seen]
            others = [pod for pod in pods if pod.uid != last[workload].uid]
            if any(pod.deleted_at is None and not pod.finished for pod in others):
                self._several_at[workload] = now
            kins[workload] = Kin(
                others, None, workload in self._several_at or workload.tag in remembered
            )
        doubtful = [w for w in last if now >= self._several_at.get(w, 0) + _GAP_SECONDS]
        self._scales.learn([workload for workload in doubtful if workload not in failures])
        for workload in doubtful:
            if isinstance(scale := self._scales.of(workload), Scale):
                kins[workload] = replace(kins[workload], replicas=scale.replicas)
            elif scale:
                failures.setdefault(workload, scale)
        return {
            workload: failures.get(workload)
            or serving.decide(pod, kins[workload], own, marked, now)
            for workload, pod in last.items()
        }, kins

    def _record(
        self, decisions: Iterable[Decision | Unavailable], now: float, *, may_promise: bool
    ) -> None:
        """Before anything is evicted, so that it outlives this invocation."""
        made = [each for each in decisions if isinstance(each, Decision)]
        promised = {uid for each in made for uid in each.dependants if may_promise}
        withdrawn = {each.keeper.uid for each in made if each.keeper}
        tags = sorted(workload.tag for workload in self._several_at)[:_MAX_REMEMBERED]

        def recorded(node: Node) -> Node:
            keeps_for = (node.marks.keeps_for | promised) - withdrawn
            return node.marked(keeps_for=keeps_for, replicated=node.marks.replicated.union(tags))

        self._keeper.note(recorded, now)

    def _hold(
        self, workload: Workload, pod: Pod, decision: Decision | Unavailable, kin: Kin, now: float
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
        if decision.need is Need.REPLACEMENT:
            claims = serving.shared_claims(pod, kin)
            if not self._claims.bind_to_one_node(pod.namespace, claims, now):
                hold = kept(_UNTIL_REPLACED)
                return with_cause(hold, [each for each in kin.pods if each.node != pod.node])
        joining = self._joining()
        return kept(f"kept while {joining}", Reason.JOINING_NODE) if joining else None

    def _has_promised(self, keeper: Node, workload: Workload, now: float) -> bool:
        own = self._keeper.node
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
    cluster: Cluster, node: Node, verdicts: list[Verdict], situation: Situation
) -> list[Verdict]:
    """The verdicts as the gate would first give them, from reads alone."""
    last = last_pods(verdicts, situation)
    if situation.dead or not last:
        return verdicts
    marked = {each.name: each for each in cluster.nodes(marked=True)}
    labels = {workload: naming_label(pod, None) for workload, pod in last.items()}
    claims, held = Claims(cluster), {}
    for query, workloads in queries(labels).items():
        seen = cluster.pods_matching(query)
        for workload in workloads:
            pod = last[workload]
            kin = Kin([each for each in seen if each.workload == workload and each.uid != pod.uid])
            if not kin.pods and (scale := cluster.scale_of(workload)):
                kin = Kin(replicas=scale.replicas)
            need = serving.decide(pod, kin, node, marked, situation.now).need
            shared = serving.shared_claims(pod, kin)
            may_wait = not (is_hurried(pod) or claims.bind_to_one_node(pod.namespace, shared, 0))
            if may_wait and need in (Need.PROMISE, Need.REPLACEMENT):
                held[pod.uid] = _kept(workload, pod, _UNTIL_REPLACED)
    return [held.get(verdict.pod.uid, verdict) for verdict in verdicts]


def _kept(workload: Workload, pod: Pod, why: str, reason: Reason = Reason.LAST_READY) -> Verdict:
    return Verdict(pod, Action.HOLD, reason, f"the last ready pod of {workload}: {why}")
