"""Carries out a drain's decisions to detach pods and to put them back."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from drainer.clock import Clock
from drainer.drain.recorder import Recorder
from drainer.errors import Conflict, Unavailable
from drainer.model.decisions import Action, Decision
from drainer.model.drain_state import WorkloadNotes
from drainer.model.objects import Pod
from drainer.model.snapshot import Snapshot
from drainer.ports import Cluster

log = logging.getLogger(__name__)

_LEASE_SECONDS = 30
_RENEW_SECONDS = 10
_RETRY_SECONDS = 1


class Detacher:
    def __init__(
        self, cluster: Cluster, recorder: Recorder, clock: Clock, see: Callable[[list[Pod]], None]
    ) -> None:
        """`see` is given each pod as it was written, which a watch shows only a moment later."""
        self._cluster, self._recorder, self._clock, self._see = cluster, recorder, clock, see
        self._failure: Unavailable | None = None
        self._retry_at = 0.0

    def carry_out(self, decisions: Sequence[Decision], snapshot: Snapshot) -> list[Decision]:
        """Returns the decisions, in which a pod that could not be detached says why."""
        to_detach = [each for each in decisions if each.action is Action.DETACH]
        to_put_back = [each for each in decisions if each.action is Action.PUT_BACK]
        here = (pod for group in snapshot.groups for pod in group.here)
        has_detached = snapshot.policy.keep_serving and any(
            p.detachment and p.is_live for p in here
        )
        if to_detach or has_detached:
            self._renew_lease(snapshot.now)
        for each in to_put_back:
            self._evict_first(each.pod, "".join(each.notes))
        self._write(to_put_back)  # a pod that this fails for is still detached in the next pass
        failures: Sequence[Unavailable | None]
        if self._recorder.is_written:
            failures = self._write(to_detach)
        else:  # with no lease on the Node, a sweep would undo it
            failures = [Unavailable("the drain cannot record that on its Node") for _ in to_detach]
        why_not = {d.pod.uid: error for d, error in zip(to_detach, failures, strict=True) if error}
        for each in to_detach:
            if (error := why_not.get(each.pod.uid)) and error.is_permanent:
                self._evict_first(each.pod, f"{each.pod.name} cannot be detached: {error}")
        return [
            replace(each, why=f"kept until it can be detached: {why_not[each.pod.uid]}")
            if each.pod.uid in why_not
            else each
            for each in decisions
        ]

    def _write(self, decisions: Sequence[Decision]) -> list[Unavailable | None]:
        """Returns the failure for each pod, or None where it was written."""
        if self._clock.now() < self._retry_at:
            return [self._failure for _ in decisions]
        failures = self._clock.each(self._write_one, decisions)
        if failure := next((each for each in failures if each and not each.is_permanent), None):
            self._failure, self._retry_at = failure, self._clock.now() + _RETRY_SECONDS
            if isinstance(failure, Conflict):  # the watch is behind, and may be dead
                self._see(self._cluster.pods(decisions[0].pod.node))
        return failures

    def _write_one(self, decision: Decision) -> Unavailable | None:
        cluster, pod, detachment = self._cluster, decision.pod, decision.detachment
        try:
            self._see([cluster.detach(pod, detachment) if detachment else cluster.reattach(pod)])
        except Unavailable as error:
            return error
        return None

    def _evict_first(self, pod: Pod, cause: str) -> None:
        if (workload := pod.workload) and workload.tag not in self._recorder.notes.evict_first:
            log.warning(f"The pods of {workload} are evicted before they are replaced: {cause}")
            self._recorder.add_notes(WorkloadNotes(evict_first=frozenset([workload.tag])))
            self._recorder.flush()  # or another drain of this node would detach them again

    def _renew_lease(self, now: float) -> None:
        record = self._recorder.record
        if record.detached_until < now + _LEASE_SECONDS - _RENEW_SECONDS:
            self._recorder.write(replace(record, detached_until=now + _LEASE_SECONDS))
