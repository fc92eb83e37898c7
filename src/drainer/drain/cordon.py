"""The first phase: the node is cordoned and carries our notice, and again should that be undone."""

from drainer.clock import Clock
from drainer.drain.node_keeper import NodeKeeper
from drainer.model.deadline import Deadline, deadline_for
from drainer.model.notice import Notice


class Cordon:
    def __init__(
        self, keeper: NodeKeeper, instance_id: str, notice: Notice, since: float | None
    ) -> None:
        self.notice, self.since = notice, since
        self._keeper, self._instance_id = keeper, instance_id

    @property
    def deadline(self) -> Deadline:
        return deadline_for(self.notice, self._keeper.node.marks)

    def hold(self, clock: Clock) -> None:
        node = self._keeper.node
        known = node.marks.notice(self.notice.source)
        if not node.cordoned:
            self.since = None
        # Once joined, a later notice of the same source is not ours to replace.
        is_superseded = known and self.since and known.id != self.notice.id
        if not is_superseded:
            self.notice = self._keeper.join(self._instance_id, self.notice)
        self.since = self.since or clock.now()
