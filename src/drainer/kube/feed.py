"""One node's live view: watches, and workers that evict over kept-alive connections."""

import threading
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from drainer.kube import listings, objects
from drainer.kube.mirror import Listing, Mirror
from drainer.kube.removals import remove
from drainer.kube.transport import Transport
from drainer.model.objects import FEW_NAMESPACES, Attachment, Budget, Node, Pod, PodQuery
from drainer.model.verdicts import Answer, Removal

T = TypeVar("T")

_WORKERS = 16


class WatchFeed:
    def __init__(self, transport: Transport, node: Node, keys: Collection[str] = ()) -> None:
        self._transport = transport
        self._node_name = node.name
        self._changed = threading.Event()
        self._mirrors: list[Mirror[Any]] = []
        self._node = self._mirror(listings.node_named(node.name))
        self._pods = self._mirror(listings.pods_on(node.name, keys))
        self._budgets: dict[str, Mirror[Budget]] = {}  # by namespace; "" has them all
        self._attachments = self._mirror(listings.attachments_to(node.name))
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._is_open = True
        self._sent: list[Future[Answer]] = []
        self._set_node(node)

    def node(self) -> Node | None:
        return next(iter(self._node.items()), None)

    def pods(self) -> list[Pod]:
        return self._pods.items()

    def budgets(self, namespaces: Collection[str]) -> list[Budget]:
        if "" in self._budgets or len(namespaces) > FEW_NAMESPACES:
            namespaces = [""]
        for namespace in set(namespaces) - self._budgets.keys():
            self._budgets[namespace] = self._mirror(listings.budgets_in(namespace))
        return [budget for namespace in namespaces for budget in self._budgets[namespace].items()]

    def watch_pods(self, query: PodQuery) -> Mirror[Pod]:
        return self._mirror(listings.pods_matching(query))

    def watch_marked_nodes(self) -> Mirror[Node]:
        return self._mirror(listings.MARKED_NODES)

    def attachments(self) -> list[Attachment]:
        return self._attachments.items()

    def refresh(self, *, budgets: bool = False) -> None:
        self._pods.refresh()
        raw = self._transport.get(f"{listings.NODES}/{self._node_name}")
        self._set_node(objects.read_node(raw) if raw else None)
        for mirror in self._budgets.values() if budgets else ():
            mirror.refresh()
        if self._attachments.is_started:
            self._attachments.refresh()

    def send(self, removal: Removal) -> None:
        future = self._workers.submit(remove, self._transport, removal, lambda: self._is_open)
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
        self._is_open = False
        self._workers.shutdown(wait=False, cancel_futures=True)
        for mirror in self._mirrors:
            mirror.close()

    def _mirror(self, listing: Listing[T]) -> Mirror[T]:
        """It makes no request until it is read."""
        self._mirrors.append(mirror := Mirror(self._transport, listing, self._changed))
        return mirror

    def _set_node(self, node: Node | None) -> None:
        self._node.reset({node.uid: node} if node else {}, node.version if node else "")
