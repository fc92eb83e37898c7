"""Why the replacement that a pod waits for is late, in the scheduler's or the kubelet's words."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from drainer.decide.rules import ByUid
from drainer.model.decisions import Decision, Reason
from drainer.model.objects import Pod
from drainer.model.snapshot import Snapshot


def with_replacement_state(
    decision: Decision, unavailable: Iterable[Pod], min_ready_seconds: int = 0
) -> Decision:
    live = [pod for pod in unavailable if pod.is_live]
    if unready := [pod for pod in live if not pod.ready]:
        pod = min(unready, key=lambda each: (not each.trouble, each.name))
        state = pod.trouble or ("Pending" if pod.phase == "Pending" else "running, but not ready")
        noted = decision.with_notes(f"the replacement {pod.name} is {state}")
        trouble = pod.trouble.partition(":")[0]
        return replace(noted, replacement_trouble=trouble, replacement_phase=pod.phase)
    if live and min_ready_seconds:
        return decision.with_notes(
            f"a pod is available once it has been ready for {min_ready_seconds} s"
        )
    return decision.with_notes("no replacement exists yet")


def with_pdb_replacement_state(decisions: ByUid, snapshot: Snapshot) -> Iterator[Decision]:
    """For pods that a PDB blocks until it has another healthy pod."""
    for each in decisions.values():
        if each.reason is Reason.BUDGET and each.pdb and each.pdb.path in snapshot.unready_by_pdb:
            yield with_replacement_state(each, snapshot.unready_by_pdb[each.pdb.path])
