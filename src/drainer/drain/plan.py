"""What a drain would do now, from reads alone."""

from collections.abc import Iterable
from dataclasses import replace

from drainer.drain import surge
from drainer.drain.budgets import Budgets
from drainer.drain.ports import Cluster
from drainer.drain.rules import Situation, is_dead, judge
from drainer.model.objects import Node
from drainer.model.policy import Policy
from drainer.model.verdicts import Reason, Verdict

# Waiting does not clear these: someone has to change a budget or mend a pod.
_LASTING = (Reason.BUDGET_IMPOSSIBLE, Reason.BUDGET_OVERLAP, Reason.BUDGET_UNREADY)


def plan(cluster: Cluster, node: Node, policy: Policy, now: float) -> list[Verdict]:
    situation = Situation(
        now, policy, began_at=now, dead=is_dead(node, now), budgets=Budgets(cluster.budgets())
    )
    return _with_surge(cluster, judge(cluster.pods(node.name), situation), policy)


def plan_everywhere(cluster: Cluster, policy: Policy, now: float) -> list[Verdict]:
    """Each pod as if it were the first to go."""
    situation = Situation(now, policy, began_at=now, budgets=Budgets(cluster.budgets()))
    verdicts = (judge([pod], situation)[0] for pod in cluster.pods(None) if pod.node)
    return _with_surge(cluster, verdicts, policy)


def blocks_for_good(verdict: Verdict) -> bool:
    return verdict.reason in _LASTING


def _with_surge(cluster: Cluster, verdicts: Iterable[Verdict], policy: Policy) -> list[Verdict]:
    def considered(verdict: Verdict) -> Verdict:
        if not policy.surge or verdict.reason is not Reason.BUDGET_IMPOSSIBLE:
            return verdict
        deployment, note = surge.assess(cluster, verdict.pod, "plan")
        reason = Reason.BUDGET if deployment else verdict.reason
        return replace(verdict, reason=reason, message=f"{verdict.message} ({note})")

    return [considered(verdict) for verdict in verdicts]
