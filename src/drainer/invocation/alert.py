"""Says once that a drain is blocked, while people can still act.

The drain that first writes the drain's id on the Node publishes, and takes the id off again if that
fails. The checkpoint remembers the alert too, so with a Node that cannot be written each notice
still alerts only once. An invocation that dies between that write and publishing loses the alert.
"""

from collections.abc import Callable
from contextlib import suppress

from drainer.errors import Unavailable
from drainer.fleet.services import Services
from drainer.model.journal import Journal
from drainer.model.objects import Node
from drainer.nodes.writer import NodeGone, NodeWriter
from drainer.reporting.journal import is_blocked

_RETRY_SECONDS = 60


class Alert:
    def __init__(self, services: Services, *, is_sent: bool) -> None:
        self.is_sent = is_sent  # by this drain, or by another notice's
        self._services = services
        self._retry_at = 0.0

    def is_due(self, journal: Journal) -> bool:
        now, seconds = self._services.clock.now(), self._services.settings.alert_after_seconds
        if self.is_sent or now < self._retry_at:
            return False
        return any(is_blocked(wait, now, seconds) for wait in journal.waits.values())

    def send(self, writer: NodeWriter | None, publish: Callable[[], bool]) -> None:
        """`writer` is None when the Node cannot be reached."""
        if writer and not _is_first(writer):
            self.is_sent = True
            return
        self.is_sent = publish()
        self._retry_at = self._services.clock.now() + _RETRY_SECONDS
        if writer and not self.is_sent:
            with suppress(Unavailable, NodeGone):
                writer.amend(lambda node: node.with_state(alerted_drain_id=""))


def _is_first(writer: NodeWriter) -> bool:
    """Records the alert on the Node. True too if that fails: two alerts are better than none."""
    is_first = True

    def alerted(node: Node) -> Node:
        nonlocal is_first
        state = node.drain_state
        is_first = not state.drain_id or state.alerted_drain_id != state.drain_id
        return node.with_state(alerted_drain_id=state.drain_id)

    with suppress(Unavailable, NodeGone):
        writer.amend(alerted)
    return is_first
