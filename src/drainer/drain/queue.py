"""The queue for MAX_PARALLEL_DRAINS: only so many nodes evict at once, the oldest notices first.

A slot is a lease in the drain's own record. The drain writes that it is acquiring one and then
lists the other nodes, so of drains that acquire together the last to write sees all the others.

The limit is no safety rule, and gives way: to a near deadline, to a Node that takes no writes, and
to a node that is stuck. That node gives up its slot, goes on retrying the evictions that are
refused, and queues again when it has a pod that can go.
"""

from collections.abc import Sequence
from dataclasses import replace

from drainer.drain.recorder import Recorder
from drainer.model.activity import activity_of, is_leased
from drainer.model.decisions import Action, Decision, Hold, Reason
from drainer.model.drain_state import DrainRecord, QueueSlot, SlotStage
from drainer.model.notice import LONGEST_INVOCATION_SECONDS, Notice
from drainer.model.objects import Node
from drainer.model.snapshot import Snapshot
from drainer.observe.watches import View
from drainer.text import counted

_LEASE_SECONDS = 30
_RENEW_SECONDS = 10
_GATHER_SECONDS = 1  # the events of a wave do not come in the order of their times
_STALLED_SECONDS = 60
_NEAR_DEADLINE_SECONDS = 600
_SLEEP_SECONDS = 4  # for each round of drains that must start and finish first
_MAX_SLEEP_SECONDS = 30


class Queue:
    """Exists only for a drain that has a limit."""

    def __init__(self, limit: int, recorder: Recorder, marked: View[Node]) -> None:
        self.hold: Hold | None = None  # why the node waits, if it does
        self.sleep_seconds = 0.0  # for how long its slot cannot come
        self._limit, self._recorder, self._marked = limit, recorder, marked

    def first_record(self, now: float) -> DrainRecord:
        """The record to write with the cordon."""
        if _never_queues(self._recorder.notice):
            return self._recorder.started(DrainRecord(slot=_leased(SlotStage.HELD, now)))
        return DrainRecord(slot=_leased(SlotStage.WAITING, now))

    def admits(self, decisions: Sequence[Decision], snapshot: Snapshot) -> bool:
        """Takes, renews or gives up the slot, as the decisions need. False if they must wait."""
        self.hold, self.sleep_seconds = None, 0
        actions, record = {each.action for each in decisions}, self._recorder.record
        is_starting = not record.started_at and actions & {Action.RETRY, Action.AWAIT}
        if Action.EVICT in actions or is_starting:
            return self._acquire(decisions, snapshot)
        if not record.started_at:
            if Action.LET_RUN in actions:  # work that is left to finish needs no slot
                self._set(None)
        elif remaining := [each for each in decisions if each.action is not Action.SKIP]:
            slot, now = record.slot, snapshot.now
            is_moving = slot and self._holds_slot(now) and _moves(remaining, slot, snapshot)
            self._set(_renewed(slot, now) if slot and is_moving else None)
        return True

    def _acquire(self, decisions: Sequence[Decision], snapshot: Snapshot) -> bool:
        """Whether this node may evict now. If not, `hold` has the reason to report."""
        now, recorder = snapshot.now, self._recorder
        slot = recorder.record.slot
        if slot and self._holds_slot(now):
            self._set(_renewed(slot, now))
            return True
        is_waiting = (
            slot and slot.stage is not SlotStage.HELD and slot.since <= now + _LEASE_SECONDS
        )
        slot = slot if slot and is_waiting else _leased(SlotStage.WAITING, now)
        urgent_at = _urgent_at(recorder.notice, decisions, snapshot)
        if now < urgent_at and not self._is_free(slot, now):
            self._wait(slot, urgent_at, now)
            return False
        record = replace(recorder.record, slot=_leased(SlotStage.HELD, now))
        recorder.write(record if record.started_at else recorder.started(record))
        return True

    def _is_free(self, slot: QueueSlot, now: float) -> bool:
        recorder = self._recorder
        if activity_of(recorder.node, now).slot is SlotStage.HELD:
            return True  # another drain of this node has the node's slot
        is_gathering = not recorder.record.started_at and now < slot.since + _GATHER_SECONDS
        if is_gathering or sum(self._others(now)) >= self._limit:
            return False
        self._set(_renewed(replace(slot, stage=SlotStage.ACQUIRING), now))
        if not (recorder.is_written or recorder.has_given_up):
            return False
        self._marked.refresh()
        return self._others(now)[0] < self._limit

    def _wait(self, slot: QueueSlot, urgent_at: float, now: float) -> None:
        evicting, ahead = self._others(now)
        # Those that are next stay awake, and so does a drain that has pods to watch.
        if (rounds := ahead // self._limit) and not self._recorder.record.started_at:
            pause = max(min(rounds * _SLEEP_SECONDS, _MAX_SLEEP_SECONDS), (now - slot.since) / 100)
            self.sleep_seconds = min(pause, urgent_at - now, LONGEST_INVOCATION_SECONDS)
        if self._recorder.is_written or evicting + ahead >= self._limit:  # or it is still acquiring
            self._set(_renewed(replace(slot, stage=SlotStage.WAITING), now + self.sleep_seconds))
        message = f"{counted(evicting, 'node')} evicting and {ahead} ahead of this one"
        self.hold = Hold(
            Reason.QUEUED, f"queued: {message}, with MAX_PARALLEL_DRAINS={self._limit}"
        )

    def _others(self, now: float) -> tuple[int, int]:
        """How many other nodes have a slot, and how many wait ahead of this one."""
        own = self._recorder.node
        position = activity_of(own, now).oldest_notice_at, own.name
        evicting = ahead = 0
        for node in (each for each in self._marked.items() if each.uid != own.uid):
            other = activity_of(node, now)
            evicting += other.slot in (SlotStage.ACQUIRING, SlotStage.HELD)
            ahead += (
                other.slot is SlotStage.WAITING and (other.oldest_notice_at, node.name) < position
            )
        return evicting, ahead

    def _holds_slot(self, now: float) -> bool:
        slot = self._recorder.record.slot
        return bool(slot and slot.stage is SlotStage.HELD and is_leased(slot, now))

    def _set(self, slot: QueueSlot | None) -> None:
        self._recorder.write(replace(self._recorder.record, slot=slot))


def _moves(remaining: Sequence[Decision], slot: QueueSlot, snapshot: Snapshot) -> bool:
    """Whether a node that has nothing to evict just now is still making progress."""
    can_progress = any(
        each.action not in (Action.LET_RUN, Action.GIVE_UP) and not each.reason.is_permanent
        for each in remaining
    )
    last_at = max(slot.since, snapshot.evictions.progressed_at)
    return can_progress and snapshot.now < last_at + _STALLED_SECONDS


def _never_queues(notice: Notice) -> bool:
    return notice.traits.inevitable and not notice.traits.scheduled


def _urgent_at(notice: Notice, decisions: Sequence[Decision], snapshot: Snapshot) -> float:
    """From then on the drain takes a slot whether or not one is free."""
    if _never_queues(notice) or snapshot.dead:
        return 0
    at = snapshot.deadline.at
    graces = [each.pod.grace_seconds for each in decisions if each.action is not Action.SKIP]
    return at - max(
        min(_NEAR_DEADLINE_SECONDS, (at - notice.since) / 2), max(graces, default=0) + 10
    )


def _leased(stage: SlotStage, now: float) -> QueueSlot:
    return QueueSlot(stage, now, now + _LEASE_SECONDS)


def _renewed(slot: QueueSlot, at: float) -> QueueSlot:
    is_fresh = is_leased(slot, at + _LEASE_SECONDS - _RENEW_SECONDS)
    return slot if is_fresh else replace(slot, lease_until=at + _LEASE_SECONDS)
