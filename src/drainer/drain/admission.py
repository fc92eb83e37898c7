"""The decide phase of a running drain: its record on the Node, the queue, and the gates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from drainer.clock import Clock
from drainer.drain.availability.lookups import Lookups
from drainer.drain.availability.peers import Peers, Reader, by_workload
from drainer.drain.availability.teardown import Teardown
from drainer.drain.forecast.plan import Planner
from drainer.drain.gates import Gates
from drainer.drain.node.queue import Queue
from drainer.drain.node.recorder import Recorder
from drainer.drain.observer import Observer
from drainer.drain.ports import Cluster, Surroundings
from drainer.drain.reporting.destroyed import DestroyedWork
from drainer.drain.rules import Situation, judge
from drainer.model.checkpoint import Progress, Timers
from drainer.model.decisions import Decision, Status
from drainer.model.drain_state import DrainRecord, WorkloadNotes
from drainer.model.notice import Notice
from drainer.model.objects import Node, Pod, PodQuery
from drainer.model.policy import Policy

_MAX_TIMERS = 20  # the reply must stay small


class Admission:
    def __init__(
        self,
        cluster: Cluster,
        observer: Observer,
        clock: Clock,
        notice: Notice,
        policy: Policy,
        surroundings: Surroundings,
        progress: Progress,
    ) -> None:
        self._cluster, self._observer, self._clock = cluster, observer, clock
        self._policy, self._resumed = policy, progress
        self._recorder = recorder = Recorder(
            observer.writer, notice, policy, clock, surroundings.traffic_seconds
        )
        peers, timers = Peers(Lookups(cluster, clock), clock, self._watch), progress.timers
        self._gates = Gates(
            cluster,
            recorder,
            peers,
            self._marked,
            clock,
            surroundings.joining,
            timers.outranked_since,
        )
        self._teardown = Teardown(cluster, recorder, surroundings.wants_nodes, clock)
        limit = policy.max_parallel
        self._queue = Queue(limit, recorder, observer.marked_nodes) if limit else None
        self._destroyed = DestroyedWork()
        self._has_listed_since_start = False
        self._last_seen: tuple[Sequence[Pod], Situation] | None = None

    @property
    def down(self) -> frozenset[str]:
        """From the Node too, since another notice's drain may have evicted the last pod."""
        return self._recorder.notes.down.union(self.last_pods)

    @property
    def last_pods(self) -> Mapping[str, Pod]:
        """Of the workloads that this invocation has seen go down, by their names."""
        return self._gates.outages.down

    @property
    def destroyed(self) -> frozenset[str]:
        return self._recorder.notes.destroyed | self._destroyed.names

    @property
    def timers(self) -> Timers:
        outranked = list(self._gates.keep_serving.outranked_since.items())[:_MAX_TIMERS]
        started_at = self._recorder.record.started_at or self._resumed.timers.started_at
        return Timers(started_at, outranked_since=dict(outranked))

    @property
    def has_detached_pods(self) -> bool:
        """Whether the drain has ever had any."""
        return bool(self._recorder.record.detached_until)

    @property
    def sees_other_drains(self) -> bool:
        context = self._gates.context
        return bool(context and context.nodes.marked.keys() - {context.nodes.own.name})

    def first_record(self) -> DrainRecord:
        """The record to write where the Node has none. A drain that has started stays so."""
        now, recorder = self._clock.now(), self._recorder
        if started_at := self._resumed.timers.started_at:
            return recorder.started(DrainRecord(), min(started_at, now))
        return (
            self._queue.first_record(now) if self._queue else recorder.started(DrainRecord(), now)
        )

    def decide(self, notice: Notice, pods: Sequence[Pod], situation: Situation) -> list[Decision]:
        recorder, queue = self._recorder, self._queue
        recorder.notice = notice
        recorder.ensure(self.first_record())
        pods = list(map(self._gates.replace_first.pod_writer.newest, pods))
        self._last_seen, self._gates.context = (pods, situation), None
        if queue is None:
            decisions = judge(pods, situation, lambda ruled: self._gates(ruled, situation))
        else:
            began_at = max(situation.began_at, recorder.record.started_at or situation.now)
            situation = replace(situation, began_at=began_at)
            decisions = judge(pods, situation, lambda r: queue.gate(r, situation, self._gates))
            if queue.hold:
                self._gates.copy_notes(pods)
        recorder.flush()  # before anything is evicted, so that the notes outlive this invocation
        return self._teardown(decisions, situation)

    def preview(self, notice: Notice, pods: Sequence[Pod], situation: Situation) -> list[Decision]:
        """The decisions for a drain that ends now, and so must start nothing."""
        self._last_seen = pods, situation
        policy = replace(self._policy, replace_first=False)
        [plan] = Planner(self._cluster, policy, self._clock).plan([(self._recorder.node, notice)])
        return plan.decisions

    def note_outages(self) -> None:
        """Call it after a pass's evictions are sent."""
        if context := self._gates.context:
            self._gates.outages.observe(context)
        if self._last_seen:
            pods, situation = self._last_seen
            self._destroyed.observe(pods, situation.accepted)
            if not situation.sending:  # one write for a burst of evictions
                down, destroyed = frozenset(self.last_pods), frozenset(self._destroyed.names)
                self._recorder.add_notes(WorkloadNotes(down=down, destroyed=destroyed))
                self._recorder.flush()

    def lose_node(self, *, may_read: bool) -> None:
        """Counts the workloads that go down with the instance, skipped pods' included."""
        self._destroyed.lose_node(self._last_seen[0] if self._last_seen else ())
        is_known = may_read and self._last_seen
        context = self._gates.look(*self._last_seen) if self._last_seen and is_known else None
        if context := context or self._gates.context:
            self._gates.outages.lose_node(context)

    def with_queue(self, status: Status) -> Status:
        if not (self._queue and self._queue.hold):
            return status
        holds = [*status.holds, self._queue.hold]
        return replace(status, holds=holds, sleep_seconds=self._queue.sleep_seconds)

    def _watch(self, query: PodQuery) -> Reader:
        view = self._observer.watch_peers(replace(query, not_on=self._recorder.node.name))
        return lambda: by_workload(view.items())

    def _marked(self) -> Mapping[str, Node]:
        # Another node may have left the queue in the same moment, before a watch can show that.
        if self._recorder.is_seen_evicting and not self._has_listed_since_start:
            self._has_listed_since_start = True
            self._observer.marked_nodes.invalidate()
        return {node.name: node for node in self._observer.marked_nodes.items()}
