"""A pod's verdict as every command shows it."""

from drainer.drain.plan import blocks_for_good
from drainer.model.verdicts import Action, Verdict

POD_HEADINGS = ("POD", "ACTION", "WHY")
_ACTIONS = {Action.SKIP: "skip", Action.EVICT: "evict"}


def pod_row(verdict: Verdict) -> tuple[str, str, str]:
    return verdict.pod.path, action_of(verdict), verdict.message


def described(verdict: Verdict) -> dict[str, object]:
    return {
        "namespace": verdict.pod.namespace,
        "name": verdict.pod.name,
        "node": verdict.pod.node,
        "action": action_of(verdict),
        "reason": verdict.reason,
        "message": verdict.message,
        "budget": verdict.budget.path if verdict.budget else None,
        "blocked_for_good": blocks_for_good(verdict),
    }


def action_of(verdict: Verdict) -> str:
    return _ACTIONS.get(verdict.action, "wait")
