"""Draining several nodes: all are cordoned first, so that no pod moves twice."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from random import Random

from drainer.clock import Clock
from drainer.drain.ending import end_drain
from drainer.drain.loop import Drain, Task
from drainer.errors import Unavailable
from drainer.kube.transport import ApiError
from drainer.model.commands import UNCORDON, CommandKind
from drainer.model.decisions import Hold, Outcome, Reason, Status
from drainer.model.notice import NEVER, Notice, Source, notice_id
from drainer.model.objects import Node
from drainer.model.policy import Policy
from drainer.nodes.writer import NodeGone, NodeWriter
from drainer.ports import Cluster, Surroundings

_RETRY_SECONDS = 2


@dataclass
class Part:
    """One node's share of a manual drain of several. Only its own thread writes it."""

    node: Node
    status: Status = field(default_factory=Status)
    began_at: float | None = None
    ended_at: float | None = None
    evicted: int = 0
    waiting: Notice | None = None  # the notice that it is cordoned under until its drain begins
    left_detached: Unavailable | None = None  # why a pod could not be put back in its ReplicaSet


class _StoppableClock(Clock):
    def __init__(self, clock: Clock, stop: threading.Event) -> None:
        self.base, self._stop = clock, stop

    def now(self) -> float:
        return self.base.now()

    def sleep(self, seconds: float) -> None:
        self._stop.wait(max(0, seconds))


class Roll:
    def __init__(
        self,
        cluster: Cluster,
        nodes: Sequence[Node],
        policy: Policy,
        timeout: float,
        parallel: int,
        clock: Clock,
    ) -> None:
        """`timeout` is for each node, from the start of its drain. Zero is never."""
        self.parts = [Part(node) for node in nodes]
        self._cluster, self._policy, self._timeout = cluster, policy, timeout
        self._parallel = min(parallel, len(nodes))
        self._queue = deque(self.parts)
        self._stop = threading.Event()
        self._clock = _StoppableClock(clock, self._stop)
        self._errors: list[Exception] = []

    def run(self, show: Callable[[Part], None]) -> None:
        """However it ends, the nodes stay cordoned and this command's notices are ended."""
        # Each worker has an event, since an interrupted Thread.join can report a live thread dead.
        finished: list[threading.Event] = []
        try:
            for part in self.parts if len(self.parts) > 1 else ():
                self._cordon(part)
            for _ in range(self._parallel):
                done = threading.Event()
                threading.Thread(target=self._work, args=[show, done], daemon=True).start()
                finished.append(done)
            for done in finished:
                done.wait()
        finally:
            self._stop.set()
            with suppress(KeyboardInterrupt):
                for done in finished:
                    done.wait()
                for part in self.parts:
                    if part.waiting:
                        self._end(part.node, part.waiting, Status())
        if self._errors:
            raise self._errors[0]

    def _cordon(self, part: Part) -> None:
        """With a notice, so that `status` shows the node and `cancel` takes it out of the roll."""
        now, writer = self._clock.now(), NodeWriter(self._cluster, part.node)
        part.waiting = Notice(Source.MANUAL, notice_id((now, "waits")), now, NEVER, evicts=False)
        with suppress(NodeGone):  # its drain will report that
            writer.join(part.node.instance_id, part.waiting)
        part.node = writer.node

    def _work(self, show: Callable[[Part], None], done: threading.Event) -> None:
        try:
            while part := self._next():
                part.began_at = self._clock.now()
                try:
                    if not (self._is_cancelled(part, show) or self._stop.is_set()):
                        self._drain(part, show)
                except NodeGone:
                    gone = f"node {part.node.name} was deleted or replaced during the drain"
                    part.status = Status(Outcome.NO_NODE, holds=[Hold(Reason.ERROR, gone)])
                part.ended_at = self._clock.now()
                show(part)
        except Exception as error:
            self._errors.append(error)
            self._stop.set()
        finally:
            done.set()

    def _next(self) -> Part | None:
        with suppress(IndexError):
            return None if self._stop.is_set() else self._queue.popleft()
        return None

    def _is_cancelled(self, part: Part, show: Callable[[Part], None]) -> bool:
        """Whether a cancel or an uncordon came while the node waited."""
        if part.waiting is None:
            return False
        writer = NodeWriter(self._cluster, part.node)
        while (
            not self._stop.is_set()
        ):  # as a drain does, this retries through the API server's failures
            try:
                writer.reread()
                break
            except Unavailable as error:
                if isinstance(error, ApiError) and error.denied:
                    raise
                part.status = Status(holds=[Hold(Reason.ERROR, str(error))])
                show(part)
                self._clock.sleep(_RETRY_SECONDS)
        part.node = node = writer.node
        command = node.drain_state.command(CommandKind.CANCEL, part.waiting)
        if command is None and (node.cordoned or node.drain_state.is_going):
            return False
        given = Hold(Reason.ORDER, f"cancel requested by {command.by if command else UNCORDON}")
        part.status = Status(Outcome.CANCELLED, holds=[given])
        return True

    def _drain(self, part: Part, show: Callable[[Part], None]) -> None:
        now = self._clock.now()
        deadline = min(now + self._timeout, NEVER) if self._timeout else NEVER
        notice = Notice(Source.MANUAL, notice_id(now), now, deadline)
        surroundings = Surroundings(siblings=lambda: self._parallel - 1)
        task = Task(part.node, part.node.instance_id, notice, self._policy, surroundings)
        running = Drain(task, self._cluster, self._clock, Random())
        try:
            with closing(running.passes()) as passes:
                for part.status in passes:
                    if isinstance(running.error, ApiError) and running.error.denied:
                        raise running.error
                    part.evicted = running.progress.tally.evicted
                    if self._stop.is_set():
                        break
                    show(part)
        finally:
            part.left_detached = self._end(
                running.writer.node, running.cordon.notice, running.status
            )

    def _end(self, node: Node, notice: Notice, status: Status) -> Unavailable | None:
        return end_drain(self._cluster, self._clock.base, node, notice, status, name=notice.id)
