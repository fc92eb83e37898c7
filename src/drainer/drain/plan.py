"""What a drain would do now, from reads alone."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from drainer.clock import Clock
from drainer.drain import causes, last_pods, surge
from drainer.drain.budgets import Budgets, budgeted_namespaces
from drainer.drain.ports import Cluster
from drainer.drain.rules import Situation, is_dead, is_hurried, judge
from drainer.model.objects import Node, Pod
from drainer.model.policy import Policy
from drainer.model.verdicts import Action, Reason, Verdict

# Waiting does not clear these: someone has to change a budget or mend a pod.
_LASTING = (Reason.BUDGET_IMPOSSIBLE, Reason.BUDGET_OVERLAP, Reason.BUDGET_UNREADY)
_SURGE = "surge"


def plan(cluster: Cluster, node: Node, policy: Policy, clock: Clock) -> list[Verdict]:
    pods, now = cluster.pods(node.name), clock.now()
    budgets = Budgets(cluster.budgets(budgeted_namespaces(pods)))
    situation = Situation(now, policy, began_at=now, dead=is_dead(node, now), budgets=budgets)

    def gate(verdicts: list[Verdict]) -> list[Verdict]:
        if situation.dead:
            return verdicts
        verdicts = _with_surge(cluster, verdicts, policy)
        keeps = policy.keep_serving and policy.keep_serving_seconds
        return last_pods.forecast(cluster, clock, node, verdicts, situation) if keeps else verdicts

    return causes.explained(cluster, judge(pods, situation, gate))


def plan_each(
    cluster: Cluster, pods: Iterable[Pod], budgets: Budgets, policy: Policy, now: float
) -> list[Verdict]:
    """Each pod as if it were the first to go."""
    situation = Situation(now, policy, began_at=now, budgets=budgets)
    verdicts = [judge([pod], situation)[0] for pod in pods]
    return causes.explained(cluster, _with_surge(cluster, verdicts, policy))


def blocks_for_good(verdict: Verdict) -> bool:
    return verdict.reason in _LASTING


def is_surged(verdict: Verdict) -> bool:
    """Its replacement starts before it goes."""
    return verdict.cause == _SURGE


def _with_surge(cluster: Cluster, verdicts: list[Verdict], policy: Policy) -> list[Verdict]:
    counts = Counter(verdict.pod.workload for verdict in verdicts)

    def considered(verdict: Verdict) -> Verdict:
        pod = verdict.pod
        if policy.surge and verdict.reason is Reason.BUDGET_IMPOSSIBLE:
            deployment, note = surge.assess(cluster, pod, "plan")
            noted = replace(verdict, message=f"{verdict.message} ({note})")
            return replace(noted, reason=Reason.BUDGET, cause=_SURGE) if deployment else noted
        is_alone = pod.workload and pod.workload.kind == "Deployment" and counts[pod.workload] == 1
        is_free = verdict.action is Action.EVICT and pod.is_serving and not is_hurried(pod)
        if policy.surge_all and is_alone and is_free:
            deployment, note = surge.assess(cluster, pod, "plan")
            if deployment:
                return Verdict(pod, Action.HOLD, Reason.LAST_READY, note, cause=_SURGE)
        return verdict

    return [considered(verdict) for verdict in verdicts]
