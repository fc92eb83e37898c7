"""The pure decision: a verdict for every pod. A rule is one small function in `_RULES`."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from drainer.drain.budgets import Budgets, explain_block, explain_overlap, needs_slot, slots
from drainer.model.deadline import Deadline
from drainer.model.objects import ANNOTATION, Node, Pod
from drainer.model.policy import Policy
from drainer.model.verdicts import Action, Reason, Refusal, Verdict
from drainer.text import plain, quoted

OVERDUE_SECONDS = 60
PINNED_EVICTIONS = 5
CRITICAL_WAIT_SECONDS = 60
SILENT_NODE_SECONDS = 300
EXCLUDE_AHEAD_SECONDS = 30


@dataclass(frozen=True)
class Situation:
    now: float
    policy: Policy = field(default_factory=Policy)
    deadline: Deadline = field(default_factory=Deadline)
    began_at: float = 0
    dead: bool = False
    budgets: Budgets = field(default_factory=Budgets)
    sending: Collection[str] = ()  # pod UIDs, like the next four
    slotted: Collection[str] = ()  # those being sent with their budget's slot
    accepted: Collection[str] = ()
    refusals: Mapping[str, Refusal] = field(default_factory=dict)
    newcomers: Collection[str] = ()  # came to the node during the drain
    returns: Mapping[str, int] = field(default_factory=dict)  # by lineage


Gate = Callable[[list[Verdict]], list[Verdict]]


def judge(pods: Iterable[Pod], situation: Situation, gate: Gate = list) -> list[Verdict]:
    """A verdict for each pod, sorted by namespace and name. The gate may hold some."""
    ordered = sorted(pods, key=lambda pod: (pod.namespace, pod.name))
    verdicts = _share_slots(gate([_first_verdict(pod, situation) for pod in ordered]), situation)
    if situation.dead:
        verdicts = [_without_kubelet(verdict) for verdict in verdicts]
    else:
        verdicts = _critical_last(verdicts, situation)
    return [_noting_misspelling(verdict) for verdict in verdicts]


def _daemon_set(pod: Pod, _: Situation) -> Verdict | None:
    if pod.is_daemon:
        kind = pod.owner.kind if pod.owner else "daemon"
        return Verdict(pod, Action.SKIP, Reason.DAEMON_SET, plain(f"a {kind} would put it back"))
    return None


def _mirror(pod: Pod, _: Situation) -> Verdict | None:
    if pod.mirror:
        return Verdict(pod, Action.SKIP, Reason.MIRROR, "a static pod, run by the kubelet itself")
    return None


def _finished(pod: Pod, situation: Situation) -> Verdict | None:
    # A kubelet also gives an evicted pod a final phase, shortly before it has really gone.
    leaving = pod.deleted_at is not None and (pod.evicted or pod.uid in situation.accepted)
    if pod.finished and not leaving:
        return Verdict(pod, Action.SKIP, Reason.FINISHED, f"its phase is {pod.phase}")
    return None


def _not_selected(pod: Pod, situation: Situation) -> Verdict | None:
    policy = situation.policy
    applies = policy.selector_beats_annotation or not _wish(pod)
    if applies and not policy.selector.matches(pod.labels):
        return Verdict(pod, Action.SKIP, Reason.NOT_SELECTED, "outside the pod selector")
    return None


def _asked_to_stay(pod: Pod, situation: Situation) -> Verdict | None:
    if _wish(pod) == "skip":
        return Verdict(pod, Action.SKIP, Reason.ANNOTATION, f"annotated {ANNOTATION}: skip")
    if not _wish(pod) and _in_namespaces(pod, situation.policy.skip_namespaces):
        return Verdict(pod, Action.SKIP, Reason.SKIPPED_NAMESPACE, "its namespace is skipped")
    return None


def _terminating(pod: Pod, situation: Situation) -> Verdict | None:
    if pod.deleted_at is None and pod.uid not in situation.accepted:
        return None
    overdue = pod.deleted_at is not None and situation.now >= pod.deleted_at + OVERDUE_SECONDS
    if pod.finalizers:
        message = plain(f"terminating, with finalizer {', '.join(pod.finalizers)}")
        return Verdict(pod, Action.GIVE_UP if overdue else Action.AWAIT, Reason.FINALIZER, message)
    if overdue:
        message = f"still there {OVERDUE_SECONDS} s after its grace period ended"
        return Verdict(pod, Action.GIVE_UP, Reason.OVERDUE, message)
    return Verdict(pod, Action.AWAIT, Reason.TERMINATING, "shutting down")


def _pinned(pod: Pod, situation: Situation) -> Verdict | None:
    evictions = 1 + situation.returns.get(pod.lineage, 0)  # the first was no return
    if pod.uid in situation.newcomers and evictions >= PINNED_EVICTIONS:
        owner = f"{pod.owner.kind} {pod.owner.name}" if pod.owner else "something"
        message = f"{owner} put it back on this node after {PINNED_EVICTIONS} evictions"
        return Verdict(pod, Action.GIVE_UP, Reason.PINNED, plain(message))
    return None


def _work_to_finish(pod: Pod, situation: Situation) -> Verdict | None:
    policy = situation.policy
    if situation.dead or _wish(pod) == "evict":
        return None
    if situation.now >= last_moment(pod, situation.deadline):
        return None
    if _wish(pod) == "wait":
        reason, what = Reason.ANNOTATION, f"annotated {ANNOTATION}: wait"
    elif noted := next((n for n in policy.wait_annotations if pod.is_annotated(*n)), None):
        reason, what = Reason.ANNOTATION, f"annotated {': '.join(noted)}"
    elif policy.wait_for_jobs and pod.owner and pod.owner.kind == "Job":
        reason, what = Reason.RUNNING_JOB, "a running Job"
    elif _in_namespaces(pod, policy.wait_namespaces):
        reason, what = Reason.WAITED_NAMESPACE, "its namespace is waited for"
    else:
        return None
    return Verdict(pod, Action.LET_RUN, reason, f"{what}; left to finish")


def _refused(pod: Pod, situation: Situation) -> Verdict | None:
    refusal = situation.refusals.get(pod.uid)
    if refusal and not refusal.reason.is_budget:
        return Verdict(pod, Action.RETRY, refusal.reason, refusal.message)
    return None


def _budgeted(pod: Pod, situation: Situation) -> Verdict | None:
    covering = situation.budgets.covering(pod)
    if len(covering) > 1:
        return Verdict(pod, Action.RETRY, Reason.BUDGET_OVERLAP, plain(explain_overlap(covering)))
    budget = covering[0] if covering else None
    if budget and needs_slot(pod, budget) and not slots(budget):
        if pod.uid in situation.slotted:  # the budget's watch was quicker than our answer
            return Verdict(pod, Action.EVICT, Reason.EVICTABLE, f"budget {budget.path} allows it")
        return Verdict(pod, Action.RETRY, *explain_block(pod, budget), budget)
    refusal = situation.refusals.get(pod.uid)
    if refusal and refusal.budget_version == (budget.version if budget else None):
        return Verdict(pod, Action.RETRY, refusal.reason, refusal.message, budget)
    if budget and needs_slot(pod, budget):
        return Verdict(
            pod, Action.EVICT, Reason.EVICTABLE, f"budget {budget.path} allows it", budget
        )
    return None


_RULES: tuple[Callable[[Pod, Situation], Verdict | None], ...] = (
    _daemon_set,
    _mirror,
    _finished,
    _not_selected,
    _asked_to_stay,
    _terminating,
    _pinned,
    _work_to_finish,
    _refused,
    _budgeted,
)


def _first_verdict(pod: Pod, situation: Situation) -> Verdict:
    for rule in _RULES:
        if verdict := rule(pod, situation):
            return verdict
    return Verdict(pod, Action.EVICT, Reason.EVICTABLE, "nothing holds it")


def _share_slots(verdicts: list[Verdict], situation: Situation) -> list[Verdict]:
    """A budget with one slot lets one pod go, not each of them."""
    taken: Counter[str] = Counter()
    queued = {}
    for verdict in sorted(
        verdicts, key=lambda v: (v.pod.uid not in situation.sending, v.pod.critical)
    ):
        if verdict.action is Action.EVICT and (budget := verdict.budget):
            taken[budget.path] += 1
            if taken[budget.path] > slots(budget):
                message = f"budget {budget.path} allows {slots(budget)} at a time"
                queued[verdict.pod.uid] = Verdict(
                    verdict.pod, Action.RETRY, Reason.BUDGET, message, budget
                )
    return [queued.get(verdict.pod.uid, verdict) for verdict in verdicts]


def _critical_last(verdicts: list[Verdict], situation: Situation) -> list[Verdict]:
    """Only pods that are moving count: a blocked one may be waiting for the critical one."""
    patience = min(CRITICAL_WAIT_SECONDS, (situation.deadline.at - situation.began_at) / 4)
    moving = any(v.action in (Action.EVICT, Action.AWAIT) and not v.pod.critical for v in verdicts)
    if not moving or situation.now >= situation.began_at + patience:
        return verdicts
    return [
        Verdict(v.pod, Action.HOLD, Reason.CRITICAL, "system-critical: goes after the other pods")
        if v.pod.critical and (v.action is Action.EVICT or v.reason is Reason.BUDGET)
        else v
        for v in verdicts
    ]


def _without_kubelet(verdict: Verdict) -> Verdict:
    if verdict.action is Action.AWAIT:
        message = "evicted, but the node is dead and will never confirm it"
    elif verdict.reason.is_budget:
        message = f"the node is dead, so there is nothing to protect: {verdict.message}"
    else:
        return verdict
    return Verdict(verdict.pod, Action.GIVE_UP, Reason.DEAD_NODE, message)


def _noting_misspelling(verdict: Verdict) -> Verdict:
    if not is_misspelt(verdict.pod):
        return verdict
    note = f"ignoring {ANNOTATION}: {quoted(verdict.pod.annotation)}; use evict, wait or skip"
    return replace(verdict, message=f"{verdict.message} ({note})")


def _wish(pod: Pod) -> str | None:
    wish = (pod.annotation or "").strip().lower()
    return wish if wish in ("evict", "wait", "skip") else None


def is_hurried(pod: Pod) -> bool:
    return _wish(pod) == "evict"


def is_misspelt(pod: Pod) -> bool:
    return pod.annotation is not None and not _wish(pod)


def _in_namespaces(pod: Pod, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(pod.namespace, glob) for glob in globs)


def is_dead(node: Node, now: float) -> bool:
    return node.silent_since is not None and now - node.silent_since > SILENT_NODE_SECONDS


def last_moment(pod: Pod, deadline: Deadline) -> float:
    """When the pod must be told to stop if it is to get its whole grace period."""
    return math.inf if deadline.gone_at is None else deadline.gone_at - max(1, pod.grace_seconds)


def grace_for(pod: Pod, situation: Situation) -> int | None:
    """None leaves the pod's own. Never zero, which is a force delete."""
    if situation.policy.grace_seconds is not None:
        return max(1, situation.policy.grace_seconds)
    if situation.deadline.gone_at is None:
        return None
    left = max(1, math.ceil(situation.deadline.gone_at - situation.now))
    return left if left < pod.grace_seconds else None


def should_exclude(verdicts: Iterable[Verdict], situation: Situation) -> bool:
    """Any earlier, and the label cuts off an ingress pod that a budget keeps here."""
    if not situation.policy.exclude_from_load_balancers:
        return False
    if (gone_at := situation.deadline.gone_at) is not None:
        ahead = min(EXCLUDE_AHEAD_SECONDS, (gone_at - situation.began_at) / 4)
        if situation.now >= gone_at - ahead:
            return True
    # A pod whose eviction has not been answered may yet turn out to be blocked.
    return not any(v.held_back or v.action is Action.EVICT for v in verdicts)
