"""The order in which pods go: by the queue, by their PDBs' slots, and critical pods last."""

from collections import Counter
from collections.abc import Iterator

from drainer.decide.limits import held_until
from drainer.decide.pdbs import named, slots
from drainer.decide.rules import ByUid
from drainer.model.decisions import Action, Decision, Reason
from drainer.model.snapshot import Snapshot


def queue(decisions: ByUid, snapshot: Snapshot) -> Iterator[Decision]:
    """A drain that has started, and is queued again, goes on retrying what is refused."""
    for each in decisions.values() if snapshot.is_queued else ():
        if each.action is Action.EVICT or (each.should_go and snapshot.window is None):
            yield Decision(each.pod, Action.HOLD, Reason.QUEUED, "its node waits for a queue slot")


def share_pdb_slots(decisions: ByUid, snapshot: Snapshot) -> Iterator[Decision]:
    """A PDB with one slot lets one pod go, not each of them."""
    taken: Counter[str] = Counter()

    def order(each: Decision) -> tuple[bool, ...]:
        # A pod whose peers must be read again goes last, so that they are read only once.
        is_sending = each.pod.uid in snapshot.evictions.sending
        return not is_sending, each.pod.critical, bool(each.serving_peers)

    for each in sorted(decisions.values(), key=order):
        if each.action is Action.EVICT and (pdb := each.pdb):
            taken[pdb.path] += 1
            if taken[pdb.path] > slots(pdb):
                message = f"{named(pdb)} allows {slots(pdb)} at a time"
                yield Decision(each.pod, Action.RETRY, Reason.BUDGET, message, pdb)


def critical_last(decisions: ByUid, snapshot: Snapshot) -> Iterator[Decision]:
    """Critical pods wait for those that are moving. A blocked pod may be waiting for them."""
    others = (each for each in decisions.values() if not each.pod.critical)
    if snapshot.dead or not any(each.action in (Action.EVICT, Action.AWAIT) for each in others):
        return
    for each in decisions.values():
        is_next = each.pod.critical and (
            each.action is Action.EVICT or each.reason is Reason.BUDGET
        )
        if is_next and snapshot.now < (until := held_until(each.pod, Reason.CRITICAL, snapshot)):
            message = "it is system-critical, so it goes after the other pods"
            yield Decision(each.pod, Action.HOLD, Reason.CRITICAL, message, until=until)
