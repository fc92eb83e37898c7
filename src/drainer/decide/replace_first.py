"""Starting a Deployment's replacements before its old pods are evicted.

Every eligible pod of the node is detached at once, by taking `pod-template-hash` off it. The
ReplicaSet lets go of the pod and starts another, while Services and PDBs still count the old one.
Each pod is then evicted when its Deployment has enough available pods without it.

Drains need no agreement for this. Each detached pod carries the time of its detachment, and counts
only those detached after it, so each replacement frees one pod, on whichever node that is.

A drain holds a lease on its Node for as long as it has detached pods. A sweep puts back any
detached pod whose node has no such lease.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from drainer.decide import serving
from drainer.decide.limits import held_until
from drainer.decide.replacements import with_replacement_state
from drainer.decide.rules import ByUid
from drainer.errors import Unavailable
from drainer.model.activity import activity_of
from drainer.model.decisions import Action, Decision, Reason
from drainer.model.objects import TEMPLATE_HASH, Detachment, Pod, Unschedulable
from drainer.model.peers import PeerGroup
from drainer.model.snapshot import Snapshot, known


def decide(decisions: ByUid, snapshot: Snapshot) -> Iterator[Decision]:
    if not (snapshot.policy.keep_serving and snapshot.window):
        return
    deployments = [group for group in snapshot.groups if group.workload.kind == "Deployment"]
    for group in serving.being_drained(deployments, decisions):
        pods = serving.keepable(group, decisions, snapshot)
        detached = [pod for pod in pods if pod.detachment]
        eligible = [pod for pod in pods if _is_eligible(decisions[pod.uid], snapshot)]
        try:
            changed = _decide_detached(detached, group, decisions, snapshot) if detached else []
            if eligible and not any(each.action is Action.PUT_BACK for each in changed):
                changed += _detachments(eligible, group, snapshot, snapshot.window.since)
        except Unavailable as error:
            why = f"kept while {group.workload} cannot be seen: {error}"
            kept = detached if error.is_permanent else detached + eligible
            changed = [d for pod in kept for d in _held_if_time_is_left(pod, why, snapshot)]
        yield from changed


def without_drain(pod: Pod, snapshot: Snapshot) -> Decision:
    """For a caller that drains nothing: no pod stays detached with no drain to evict it."""
    if not (pod.detachment and pod.is_live):
        return Decision(pod, Action.SKIP, Reason.NOT_SELECTED, "it is not detached")
    if activity_of(snapshot.node, snapshot.now).has_detached_pods:
        return Decision(pod, Action.HOLD, Reason.REPLACING, "a running drain answers for it")
    key = pod.namespace, pod.detachment.replica_set.name
    if isinstance(error := snapshot.replica_sets.get(key), Unavailable):
        return Decision(pod, Action.HOLD, Reason.ERROR, error.cause, fix=error.fix)
    if key in snapshot.replica_sets and snapshot.replica_sets[key] is None:
        # Nothing would ever adopt or collect the pod.
        return Decision(pod, Action.EVICT, Reason.EVICTABLE, "its ReplicaSet has been deleted")
    return Decision(pod, Action.PUT_BACK, Reason.REPLACING, "no running drain answers for it")


def _is_eligible(decision: Decision, snapshot: Snapshot) -> bool:
    pod, pdb = decision.pod, decision.pdb
    is_never_evicted = decision.reason is Reason.BUDGET_OVERLAP or (
        pdb and pdb.desired > pdb.expected
    )
    # A pod that tolerates the cordon would multiply if newcomers were detached too.
    is_newcomer = pod.uid in snapshot.evictions.newcomers
    return (
        snapshot.policy.replace_first
        and not (pod.detachment or is_never_evicted or is_newcomer)
        and snapshot.now < held_until(pod, Reason.REPLACING, snapshot)
    )


def _detachments(
    pods: Sequence[Pod], group: PeerGroup, snapshot: Snapshot, started_at: float
) -> list[Decision]:
    """For the pods that may run beside their replacements, and would keep their traffic."""
    if _is_evicted_first(group, snapshot) or not known(snapshot.may_detach):
        return []
    if group.error:
        raise group.error
    spec = group.spec
    if not (spec and spec.may_surge and spec.replicas) or spec.pinned:
        return []
    if serving.has_only_standbys(group, started_at):
        return []
    available = serving.full_strength(group, snapshot.now)
    return [
        replace(
            held, action=Action.DETACH, detachment=Detachment(pod.owner, snapshot.now, available)
        )
        for pod in pods
        if pod.owner and _keeps_working_detached(pod, group, snapshot)
        for held in _held_if_time_is_left(pod, _waits_for(group), snapshot)
    ]


def _keeps_working_detached(pod: Pod, group: PeerGroup, snapshot: Snapshot) -> bool:
    if (services := known(snapshot.services.get(pod.namespace))) is None:
        return False
    selectors = [each.selector for each in services.selecting(pod)]
    selectors += [pdb.selector for pdb in snapshot.pdbs.covering(pod) if pdb.selector]
    if any(TEMPLATE_HASH in selector.keys for selector in selectors):
        return False
    return not serving.single_node_pvc(pod, group, snapshot)


def _decide_detached(
    pods: Sequence[Pod], group: PeerGroup, decisions: ByUid, snapshot: Snapshot
) -> list[Decision]:
    """For pods that are detached already, by this drain or by another."""
    if group.error:
        raise group.error
    obstacle = _obstacle(group, snapshot)
    if obstacle or _is_evicted_first(group, snapshot):
        # A PDB counts only pods that have an owner, so these go back before they are evicted.
        why = "it is being put back in its ReplicaSet"
        return [
            Decision(p, Action.PUT_BACK, Reason.REPLACING, why, notes=(obstacle,)) for p in pods
        ]
    controller = group.spec or group.replica_set  # neither is left of a deleted Deployment
    replicas = controller.replicas if controller else 0
    sparing = serving.spare_detached(group, pods, replicas, snapshot.now)
    if not sparing.kept:
        return [replace(decisions[pods[-1].uid], serving_peers=sparing.counted)]
    late = [
        pod
        for pod in chain(group.here, group.peers.unavailable.outside(group.node))
        if pod.is_live and not pod.detachment
        if not pod.is_available(group.min_ready_seconds, snapshot.now)
    ]
    is_starting = any(pod.node and not pod.trouble for pod in late)
    return [
        with_replacement_state(held, late, group.min_ready_seconds)
        for pod in sparing.kept
        for held in _held_if_time_is_left(pod, _waits_for(group), snapshot, is_starting)
    ]


def _obstacle(group: PeerGroup, snapshot: Snapshot) -> str:
    """Why no replacement can start beside the workload's own pods, if that is so."""
    if group.replica_set and (failure := group.replica_set.create_failure):
        return f"no replacement can be created: {failure}"
    for pod in group.peers.unavailable.outside(group.node):
        is_old = serving.is_stuck(pod, snapshot.window.since if snapshot.window else 0)
        is_kept_out = not is_old and pod.unschedulable is not Unschedulable.NO_ROOM
        if is_kept_out and serving.finds_no_node(pod, snapshot):
            return f"the replacement {pod.name} is {pod.trouble}"
    return ""


def _is_evicted_first(group: PeerGroup, snapshot: Snapshot) -> bool:
    return group.workload.tag in snapshot.node.drain_state.notes.evict_first


def _waits_for(group: PeerGroup) -> str:
    return f"{group.workload} starts its replacement first"


def _held_if_time_is_left(
    pod: Pod, why: str, snapshot: Snapshot, is_starting: bool = False
) -> Iterator[Decision]:
    until = held_until(pod, Reason.REPLACING, snapshot, replacement_is_starting=is_starting)
    if snapshot.now < until:
        yield Decision(pod, Action.HOLD, Reason.REPLACING, why, until=until)
