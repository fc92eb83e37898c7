"""Why the replacement that a pod waits for is not ready, in the scheduler's or kubelet's words."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from drainer.drain.ports import Cluster
from drainer.errors import Unavailable
from drainer.model.objects import Budget, Pod, PodQuery
from drainer.model.selector import Selector
from drainer.model.verdicts import Reason, Verdict

_QUIET_START_SECONDS = 1
_LOOK_SECONDS = 5
_MAX_LOOK_SECONDS = 60


def with_cause(verdict: Verdict, others: Sequence[Pod]) -> Verdict:
    unready = [pod for pod in others if pod.is_live and not pod.ready]
    if not unready:
        return replace(verdict, message=f"{verdict.message}; no replacement exists yet")
    pod = min(unready, key=lambda each: (not each.trouble, each.name))
    state = pod.trouble or ("Pending" if pod.phase == "Pending" else "running, but not ready")
    message = f"{verdict.message}; the replacement {pod.name} is {state}"
    return replace(verdict, message=message, cause=pod.trouble.partition(":")[0])


def explained(cluster: Cluster, verdicts: Sequence[Verdict]) -> list[Verdict]:
    return Causes(cluster, 0).explain(verdicts, _QUIET_START_SECONDS)


@dataclass
class _Look:
    next_at: float = 0
    version: str = ""
    unready: Sequence[Pod] | None = None


class Causes:
    """For budgets. These are only words, so they are read rarely and their failure is nothing."""

    def __init__(self, cluster: Cluster, began_at: float) -> None:
        self._cluster, self._began_at = cluster, began_at
        self._looks: dict[str, _Look] = {}

    def explain(self, verdicts: Sequence[Verdict], now: float) -> list[Verdict]:
        return [self._explained(verdict, now) for verdict in verdicts]

    def _explained(self, verdict: Verdict, now: float) -> Verdict:
        budget = verdict.budget
        is_short = budget and budget.processed and budget.healthy <= budget.desired
        if not (budget and is_short and verdict.reason is Reason.BUDGET):
            return verdict
        look = self._looks.setdefault(budget.path, _Look(self._began_at + _QUIET_START_SECONDS))
        if now >= look.next_at:
            self._read(look, budget, now)
        if look.unready is None or look.version != budget.version:
            return verdict
        return with_cause(verdict, look.unready)

    def _read(self, look: _Look, budget: Budget, now: float) -> None:
        pause = max(_LOOK_SECONDS, (now - self._began_at) / 2, budget.expected / 10)
        look.next_at = now + min(_MAX_LOOK_SECONDS, pause)
        with suppress(Unavailable):
            query = PodQuery(budget.namespace, budget.selector or Selector())
            look.unready = [pod for pod in self._cluster.pods_matching(query) if not pod.ready]
            look.version = budget.version
