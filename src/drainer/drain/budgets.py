"""What the API server would answer to an eviction, worked out from the budgets' status."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from drainer.model.objects import Budget, Pod
from drainer.model.verdicts import Reason
from drainer.text import counted, plain


class Budgets:
    def __init__(self, budgets: Iterable[Budget] = ()) -> None:
        self._by_namespace: dict[str, list[Budget]] = defaultdict(list)
        for budget in budgets:
            self._by_namespace[budget.namespace].append(budget)

    def covering(self, pod: Pod) -> list[Budget]:
        if pod.phase == "Pending":
            return []  # the API server does not ask them
        candidates = self._by_namespace.get(pod.namespace, ())
        return [b for b in candidates if b.selector and b.selector.matches(pod.labels)]


def budgeted_namespaces(pods: Iterable[Pod]) -> set[str]:
    """Where a budget could matter."""
    return {pod.namespace for pod in pods if not (pod.is_daemon or pod.mirror or pod.finished)}


def needs_slot(pod: Pod, budget: Budget) -> bool:
    """An unready pod goes free when its budget says so, or is met without it."""
    return pod.ready or not (budget.always_allows_unready or budget.healthy >= budget.desired > 0)


def slots(budget: Budget) -> int:
    return max(0, budget.allowed) if budget.processed else 0


def explain_overlap(budgets: Sequence[Budget]) -> str:
    names = " and ".join(sorted(budget.path for budget in budgets))
    return f"budgets {names} overlap, and Kubernetes never evicts a pod that has more than one"


def explain_block(pod: Pod, budget: Budget) -> tuple[Reason, str]:
    name = f"budget {budget.path}"
    if budget.failure or (budget.healthy and not budget.expected):
        why = budget.failure or "its pods have no controller to count them"
        return Reason.BUDGET_IMPOSSIBLE, plain(
            f"{name} can never allow an eviction: {why}; give it a whole number as minAvailable"
        )
    if not budget.processed:
        return Reason.BUDGET, f"{name} has not been processed by its controller yet"
    if not pod.ready:
        # The API server spares an unready pod only for a budget that wants some, and has them.
        enough = max(1, budget.desired)
        return Reason.BUDGET_UNREADY, (
            f"{name} keeps this unready pod until it has {counted(enough, 'healthy pod')}, and it "
            f"has {budget.healthy}; set unhealthyPodEvictionPolicy: AlwaysAllow"
        )
    if budget.desired >= budget.expected > 0:
        size = "its single replica" if budget.expected == 1 else f"all {budget.expected} replicas"
        return Reason.BUDGET_IMPOSSIBLE, (
            f"{name} can never allow an eviction: it needs {size} healthy; "
            "add a replica or relax the budget"
        )
    if budget.healthy > budget.desired:
        return Reason.BUDGET, f"{name} has just given its last slot to another pod"
    needs = counted(budget.desired, "healthy pod")
    return Reason.BUDGET, f"{name} can spare no pod: it needs {needs} and has {budget.healthy}"
