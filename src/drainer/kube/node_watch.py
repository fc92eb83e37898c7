"""One node's live view: watches, and workers that evict over kept-alive connections."""

import threading
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from drainer.kube import listings, objects
from drainer.kube.informer import Informer, Listing
from drainer.kube.removals import remove
from drainer.kube.transport import Transport
from drainer.model.decisions import Answer, Removal
from drainer.model.objects import FEW_NAMESPACES, Attachment, Node, Pdb, Pod, PodQuery

T = TypeVar("T")

_WORKERS = 16


class KubeNodeWatch:
    def __init__(self, transport: Transport, node: Node, keys: Collection[str] = ()) -> None:
        self._transport = transport
        self._node_name = node.name
        self._changed = threading.Event()
        self._wakes_for_other_nodes = True
        self._awaited: Collection[str] | None = None  # PDBs, by path; None until the first wait
        self._informers: list[Informer[Any]] = []
        self._node = self._informer(listings.node_named(node.name))
        self._pods = self._informer(listings.pods_on(node.name, keys))
        self._pdbs: dict[str, Informer[Pdb]] = {}  # by namespace; "" has them all
        self._attachments = self._informer(listings.attachments_to(node.name))
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._is_open = True
        self._sent: list[Future[Answer]] = []
        self._set_node(node)

    def node(self) -> Node | None:
        return next(iter(self._node.items()), None)

    def pods(self) -> list[Pod]:
        return self._pods.items()

    def pdbs(self, namespaces: Collection[str]) -> list[Pdb]:
        if "" in self._pdbs or len(namespaces) > FEW_NAMESPACES:
            namespaces = [""]
        for namespace in set(namespaces) - self._pdbs.keys():
            self._pdbs[namespace] = self._informer(listings.pdbs_in(namespace))
        return [pdb for namespace in namespaces for pdb in self._pdbs[namespace].items()]

    def watch_pods(self, query: PodQuery) -> Informer[Pod]:
        return self._informer(listings.pods_matching(query), of_other_nodes=True)

    def watch_marked_nodes(self) -> Informer[Node]:
        return self._informer(listings.MARKED_NODES, of_other_nodes=True)

    def attachments(self) -> list[Attachment]:
        return self._attachments.items()

    def refresh(self, *, pdbs: bool = False) -> None:
        self._pods.refresh()
        raw = self._transport.get(f"{listings.NODES}/{self._node_name}")
        self._set_node(objects.read_node(raw) if raw else None)
        for informer in self._pdbs.values() if pdbs else ():
            informer.refresh()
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

    def wait(self, seconds: float, *, for_other_nodes: bool, for_pdbs: Collection[str]) -> None:
        self._wakes_for_other_nodes, self._awaited = for_other_nodes, for_pdbs
        self._changed.wait(max(0, seconds))
        self._changed.clear()

    def close(self) -> None:
        self._is_open = False
        self._workers.shutdown(wait=False, cancel_futures=True)
        for informer in self._informers:
            informer.follow(False)

    def _informer(self, listing: Listing[T], *, of_other_nodes: bool = False) -> Informer[T]:
        """An informer makes no request until it is first read."""

        def wake(changed: T | None) -> None:
            if isinstance(changed, Pdb) and not self._is_awaited(changed):
                return
            if self._wakes_for_other_nodes or not of_other_nodes:
                self._changed.set()

        self._informers.append(informer := Informer(self._transport, listing, wake))
        return informer

    def _is_awaited(self, pdb: Pdb) -> bool:
        return pdb.allowed > 0 and (self._awaited is None or pdb.path in self._awaited)

    def _set_node(self, node: Node | None) -> None:
        self._node.reset({node.uid: node} if node else {}, node.version if node else "")
