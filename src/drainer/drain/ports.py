"""What a drain needs from the outside. Any call that reaches the network may raise Unavailable."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from drainer.model.objects import Attachment, Budget, Claim, Deployment, Event, Node, Pod
from drainer.model.verdicts import Answer, Hold, Removal


class Feed(Protocol):
    """A live view of one node, and removals that run beside the loop."""

    def node(self) -> Node | None: ...

    def pods(self) -> Sequence[Pod]: ...

    def budgets(self) -> Sequence[Budget]: ...

    def attachments(self) -> Sequence[Attachment]: ...

    def refresh(self, *, budgets: bool = False) -> None:
        """Read again rather than trust the watches."""

    def send(self, removal: Removal) -> None: ...

    def answers(self) -> list[Answer]:
        """Those that have come since the last call."""

    def wait(self, seconds: float) -> None:
        """Return early when anything above changes."""

    def close(self) -> None: ...


class Cluster(Protocol):
    def node(self, name: str) -> Node | None: ...

    def nodes(self, *, marked: bool = False) -> Iterator[Node]: ...

    def save_node(self, old: Node, new: Node) -> Node:
        """Raises Conflict unless the node is still exactly `old`."""

    def pods(self, node_name: str | None) -> list[Pod]: ...

    def budgets(self) -> list[Budget]: ...

    def claim(self, namespace: str, name: str) -> Claim | None: ...

    def deployment_of(self, pod: Pod) -> Deployment | None: ...

    def restart(self, deployment: Deployment, drain_id: str) -> None: ...

    def post_event(self, event: Event, *, update: bool = False) -> None: ...

    def follow(self, node: Node) -> Feed: ...


@dataclass(frozen=True)
class Surroundings:
    """What only the cloud under the node knows. A manual drain has the defaults."""

    rivals: Callable[[], int] = lambda: 0  # cordons the others that go too, and counts them
    is_down: Callable[[], bool] = lambda: False
    traffic: Callable[[bool], list[Hold]] = lambda _is_excluded: []
