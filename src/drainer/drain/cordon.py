"""The first phase: the node is cordoned and carries our notice, unless an operator ends it."""

from drainer.clock import Clock
from drainer.drain.narration import Narrator
from drainer.drain.node_keeper import NodeKeeper
from drainer.model.deadline import Deadline, deadline_for, open_notices
from drainer.model.marks import Turn
from drainer.model.notice import Notice
from drainer.model.orders import Command, Order

UNCORDON = "kubectl uncordon"


class Cordon:
    def __init__(
        self, keeper: NodeKeeper, instance_id: str, notice: Notice, since: float | None
    ) -> None:
        self.notice, self.since = notice, since
        self._keeper, self._instance_id = keeper, instance_id

    @property
    def deadline(self) -> Deadline:
        return deadline_for(self.notice, self._keeper.node.marks)

    def hold(self, clock: Clock, narrator: Narrator, turn: Turn) -> Order | None:
        """Returns the order that ends the drain, if there is one."""
        node, now = self._keeper.node, clock.now()
        notice = node.marks.recognised(self.notice)
        is_undone = not node.cordoned and bool(self.since or node.marks.recorded(notice))
        is_going = notice.final or notice.traits.leaves_service or node.marks.is_going
        if is_undone and not is_going and not node.marks.order(Command.CANCEL, notice):
            keys = {notice.key, *(each.key for each in open_notices(node.marks, now))}
            self._keeper.call_off(Order(Command.CANCEL, UNCORDON, now, tuple(sorted(keys))))
        if not node.cordoned:
            self.since = None
        known = node.marks.recorded(notice) or node.marks.notice(notice.source)
        # Once joined, a later notice of the same source is not ours to replace.
        if not (known and self.since and known.id != notice.id):
            self.notice = self._keeper.join(self._instance_id, self.notice, turn)
        marks = self._keeper.node.marks
        if cancel := marks.order(Command.CANCEL, self.notice):
            return cancel
        self.since = self.since or clock.now()
        if is_undone:
            narrator.cordoned_again(self._keeper.node, now)
        return marks.order(Command.RELEASE, self.notice)
