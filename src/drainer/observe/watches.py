"""A drain's view of other nodes and their pods: listed when first read, and watched on request."""

from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from drainer.clock import Clock
from drainer.errors import Unavailable
from drainer.model.objects import Node, Pod, PodQuery
from drainer.observe.queries import ByWorkload, by_workload
from drainer.ports import NodeWatch, Watched

T = TypeVar("T")

_UNWATCHED_SECONDS = 1  # how long a list that nothing keeps current may be used, or a failure
_MIN_REFRESH_SECONDS = 6
_MAX_REFRESH_SECONDS = 60


class View(Generic[T]):
    """Its objects are listed now and then even while watched, in case the watch is dead."""

    def __init__(self, watched: Watched[T], clock: Clock) -> None:
        self._watched, self._clock = watched, clock
        self._first_at: float | None = None
        self._read_at = 0.0
        self._failure: Unavailable | None = None
        self.follow(False)

    def follow(self, is_wanted: bool) -> None:
        self._is_followed = is_wanted
        self._watched.follow(is_wanted)

    def items(self) -> Sequence[T]:
        seconds: float = _UNWATCHED_SECONDS
        if self._is_followed and self._first_at and not self._failure:
            age = self._read_at - self._first_at
            seconds = min(_MAX_REFRESH_SECONDS, max(_MIN_REFRESH_SECONDS, age / 2))
        if self._clock.now() >= self._read_at + seconds:
            self.refresh()
        if self._failure:
            raise self._failure
        return self._watched.items()

    def invalidate(self) -> None:
        self._read_at = 0

    def refresh(self) -> None:
        """A failure is raised by `items`."""
        try:
            self._watched.refresh()
            self._failure = None
        except Unavailable as error:
            self._failure = error
        self._read_at = self._clock.now()
        self._first_at = self._first_at or self._read_at


class Watches:
    """A watch runs only from one pass that asks for it to the next that does not."""

    def __init__(self, watch: NodeWatch, node_name: str, clock: Clock) -> None:
        self.marked_nodes: View[Node] = View(watch.watch_marked_nodes(), clock)
        self._watch, self._node_name, self._clock = watch, node_name, clock
        self._peers: dict[PodQuery, View[Pod]] = {}
        self._wanted: set[PodQuery | None] = set()

    def pods(self, query: PodQuery) -> ByWorkload:
        if query not in self._peers:
            elsewhere = PodQuery(query.namespace, query.selector, not_on=self._node_name)
            self._peers[query] = View(self._watch.watch_pods(elsewhere), self._clock)
        return by_workload(self._peers[query].items())

    def marked(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.marked_nodes.items()}

    def keep_current(self, query: PodQuery | None) -> None:
        self._wanted.add(query)

    def end_pass(self) -> None:
        self.marked_nodes.follow(None in self._wanted)
        for query, view in self._peers.items():
            view.follow(query in self._wanted)
        self._wanted = set()

    def invalidate_peers(self) -> None:
        for view in self._peers.values():
            view.invalidate()
