"""One node's live view: watches, and workers that evict over kept-alive connections."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor

from drainer.kube import listings, objects
from drainer.kube.mirror import Mirror
from drainer.kube.removals import remove
from drainer.kube.transport import Transport
from drainer.model.objects import Attachment, Budget, Node, Pod
from drainer.model.verdicts import Answer, Removal

_WORKERS = 16


class WatchFeed:
    def __init__(self, transport: Transport, node: Node) -> None:
        self._transport = transport
        self._node_name = node.name
        self._changed = threading.Event()
        self._node = Mirror(transport, listings.node_named(node.name), self._changed)
        self._pods = Mirror(transport, listings.pods_on(node.name), self._changed)
        self._budgets = Mirror(transport, listings.BUDGETS, self._changed)
        self._attachments = Mirror(transport, listings.attachments_to(node.name), self._changed)
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._sent: list[Future[Answer]] = []
        self._set_node(node)

    def node(self) -> Node | None:
        return next(iter(self._node.items()), None)

    def pods(self) -> list[Pod]:
        return self._pods.items()

    def budgets(self) -> list[Budget]:
        return self._budgets.items()

    def attachments(self) -> list[Attachment]:
        return self._attachments.items()

    def refresh(self, *, budgets: bool = False) -> None:
        self._pods.refresh()
        raw = self._transport.get(f"{listings.NODES}/{self._node_name}")
        self._set_node(objects.read_node(raw) if raw else None)
        if budgets:
            self._budgets.refresh()
        if self._attachments.is_started:
            self._attachments.refresh()

    def send(self, removal: Removal) -> None:
        future = self._workers.submit(remove, self._transport, removal)
        future.add_done_callback(lambda _: self._changed.set())
        self._sent.append(future)

    def answers(self) -> list[Answer]:
        done = {future for future in self._sent if future.done()}
        self._sent = [future for future in self._sent if future not in done]
        return [future.result() for future in done]

    def wait(self, seconds: float) -> None:
        self._changed.wait(max(0, seconds))
        self._changed.clear()

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)
        for mirror in (self._node, self._pods, self._budgets, self._attachments):
            mirror.close()

    def _set_node(self, node: Node | None) -> None:
        self._node.reset({node.uid: node} if node else {}, node.version if node else "")
