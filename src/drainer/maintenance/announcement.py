"""Handles one page of an AWS Health event: records or withdraws each managed instance's notice."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from drainer.aws.executions import ensure_running
from drainer.aws.instances import describe_instances
from drainer.aws.scaling import group_of
from drainer.errors import DrainerError, Unavailable
from drainer.fleet.groups import membership
from drainer.fleet.locate import Finder
from drainer.fleet.services import Services
from drainer.invocation import handoff
from drainer.invocation.dry_run import dry_run
from drainer.invocation.reply import MAX_LISTED, Reply, reply, reply_from
from drainer.invocation.reporting import Reporter
from drainer.maintenance.health import Maintenance
from drainer.maintenance.replacement import replace_next
from drainer.maintenance.schedule import is_back, notice_to_record, pruned, with_early_cancel
from drainer.model.checkpoint import Checkpoint, NodeRef
from drainer.model.commands import CommandKind, OperatorCommand
from drainer.model.decisions import Outcome
from drainer.model.notice import Notice
from drainer.model.objects import Node
from drainer.nodes.writer import NodeGone, NodeWriter
from drainer.text import counted, timestamp

log = logging.getLogger(__name__)


def answer(event: Maintenance, services: Services, reporter: Reporter) -> Reply:
    if services.settings.dry_run:
        return _plan(event, services)
    page = _Page(event, services)
    page.withdraw()
    page.record()
    page.replace()
    if len(page.drains) == 1 and not page.failures:
        reporter.set_drain(page.drains[0])
        return handoff.begin(page.drains[0], services, reporter)
    return page.dispatch(reporter)


def withdraw(services: Services, node: Node, notice: Notice, by: str, at: float) -> bool:
    """Records that a maintenance was over at the time `at`. Returns whether that uncordoned."""
    writer, now = NodeWriter(services.cluster, node), services.clock.now()
    cancel = OperatorCommand(CommandKind.CANCEL, by, at, (notice.key,))
    with suppress(NodeGone):
        writer.amend(lambda n: pruned(with_early_cancel(n, notice, cancel), now))
        if _ends_open_notice(writer.node, notice, at):
            writer.call_off(cancel)
            log.info(f"The maintenance of {node.name} is over, according to {by}")
    return node.cordoned and not writer.node.cordoned


def start_execution(services: Services, arn: str, drain: Checkpoint) -> str:
    return ensure_running(services.account, arn, drain.execution_name, reply_from(drain))


class _Page:
    """The work for one page.

    A failure on one instance does not stop the others. It fails the invocation at the end, so that
    Lambda retries the event.
    """

    def __init__(self, event: Maintenance, services: Services) -> None:
        self.drains: list[Checkpoint] = []  # those that have yet to be started
        self.failures: list[str] = []
        self._event, self._services = event, services
        self._cordoned: list[str] = []
        self._restored: list[str] = []
        self._replaced: list[str] = []
        self._groups: set[str] = set()

    def withdraw(self) -> None:
        services, unrecorded = self._services, set(self._event.resolved)
        with self._collecting_failures("listing nodes"):
            for node in _withdrawn(self._event, services):
                unrecorded.discard(node.drain_state.instance_id)
                self._withdraw(node)
        # The open event for these may be yet to come.
        find = _node_finder(services, sorted(unrecorded))
        for instance_id in sorted(unrecorded):
            with self._collecting_failures(instance_id):
                found = find(instance_id)
                if found and membership(services, instance_id, None, can_wait=True).is_managed:
                    self._withdraw(found)

    def record(self) -> None:
        """Cordons every node before any is drained, so that no pod lands on the next to go."""
        find = _node_finder(self._services, self._event.affected)
        for instance_id in self._event.affected:
            try:
                if node := find(instance_id):
                    self._record(instance_id, node)
            except (Unavailable, NodeGone) as error:
                log.warning(f"Leaving {instance_id} to its drain, which retries: {error}")
                self.drains.append(Checkpoint(instance_id, self._event.notice))

    def replace(self) -> None:
        for group in sorted(self._groups):
            try:
                self._replaced += filter(None, [replace_next(self._services, group)])
            except Unavailable as error:
                log.warning(f"Leaving a replacement in {group} to the sweep: {error}")

    def dispatch(self, reporter: Reporter) -> Reply:
        services, executions, replies = self._services, [], []
        for drain in self.drains:
            with self._collecting_failures(drain.instance_id):
                if arn := services.settings.state_machine_arn:
                    executions.append(start_execution(services, arn, drain))
                else:
                    reporter.set_drain(drain)
                    replies.append(handoff.begin(drain, services, reporter))
        if self.failures:
            count = counted(len(self.failures), "step")
            raise DrainerError(f"{count} of the maintenance event failed. {self.failures[0]}")
        nodes = self._cordoned or self._restored
        outcome = Outcome.CORDONED if self._cordoned else Outcome.RESTORED
        if self.drains or self._replaced:
            outcome = Outcome.DISPATCHED
        elif not nodes:
            log.info("Ignored: the event changes nothing for any managed node")
            return reply(Outcome.IGNORED)
        return reply(
            outcome,
            node=nodes[0] if len(nodes) == 1 else None,
            cordoned=self._cordoned,
            restored=self._restored,
            replaced=self._replaced,
            executions=executions,
            **({"drains": replies} if replies else {}),
        )

    def _withdraw(self, node: Node) -> None:
        notice = self._event.notice
        with self._collecting_failures(node.name):
            if withdraw(self._services, node, notice, "AWS Health", notice.since):
                self._restored.append(node.name)

    def _record(self, instance_id: str, node: Node) -> None:
        services, now = self._services, self._services.clock.now()
        found = membership(services, instance_id, None, can_wait=True)
        notice = notice_to_record(node, replace(self._event.notice, group=found.group or ""))
        if not found.is_managed or is_back(node, node.drain_state.recognised(notice), now):
            return
        replaces = services.settings.on_maintenance == "replace"
        if replaces and node.is_unreadable:  # it cannot hold the replacement lock, so drain it
            notice = replace(notice, evicts=True)
        if notice.evicts:
            notice = replace(notice, attended_until=services.timetable.work_until)
        writer = NodeWriter(services.cluster, node)
        notice = writer.join(instance_id, notice)
        if writer.node.drain_state.command(CommandKind.CANCEL, notice):
            return
        at = timestamp(notice.scheduled_at)
        log.info(f"Cordoned {node.name}, whose maintenance is at {at}")
        self._cordoned.append(node.name)
        if notice.evicts and not notice.ended:
            ref = NodeRef(node.name, node.uid)
            self.drains.append(Checkpoint(instance_id, notice, group=found.group, node=ref))
        if replaces:
            with suppress(Unavailable):  # otherwise the next sweep replaces it
                group = found.group or group_of(services.account, instance_id)
                self._groups |= {group} if group else set()

    @contextmanager
    def _collecting_failures(self, what: str) -> Iterator[None]:
        try:
            yield
        except DrainerError as error:
            log.warning(f"{what}: {error}")
            self.failures.append(f"{what}: {error}")


def _withdrawn(event: Maintenance, services: Services) -> list[Node]:
    """The nodes that have a record of this event, and for which this page says that it is over."""
    if not (event.is_closed or event.resolved):
        return []
    return [
        node
        for node in services.cluster.nodes(marked=True)
        if (event.is_closed or node.drain_state.instance_id in event.resolved)
        and node.drain_state.recorded(event.notice)
    ]


def _ends_open_notice(node: Node, notice: Notice, at: float) -> bool:
    known = node.drain_state.recorded(notice)
    return known is not None and known in node.drain_state.standing and int(known.since) <= at


def _node_finder(services: Services, ids: Sequence[str]) -> Callable[[str], Node | None]:
    """Looks all the instances up in one scan of the Nodes, since most may be other clusters'.

    If the scan fails, the function that is returned raises its error for each instance it missed.
    """
    finder = Finder(services.cluster)
    nodes: dict[str, Node | None] = {}
    failure = Unavailable("its node was not looked for")
    try:
        for instance in describe_instances(services.account, ids).values():
            nodes[instance.id] = (finder.find if len(ids) == 1 else finder.by_scan)(instance)
    except Unavailable as error:
        failure = error

    def find(instance_id: str) -> Node | None:
        if instance_id not in nodes:
            raise failure
        return nodes[instance_id]

    return find


def _plan(event: Maintenance, services: Services) -> Reply:
    """The reply in a dry run. For a single instance it includes the plan of its drain."""
    managed = [
        each
        for each in event.affected
        if membership(services, each, None, can_wait=True).is_managed
    ]
    withdrawn = [
        node.name
        for node in _withdrawn(event, services)
        if _ends_open_notice(node, event.notice, event.notice.since)
    ]
    if not (managed or withdrawn):
        return reply(Outcome.IGNORED)
    log.info(
        f"Dry run: would {services.settings.on_maintenance} {managed[:MAX_LISTED]}"
        f" and cancel the maintenance of {withdrawn[:MAX_LISTED]}"
    )
    is_single = len(managed) == 1
    planned = dry_run(Checkpoint(managed[0], event.notice), services) if is_single else {}
    return {**reply(Outcome.PLANNED), **planned, "instances": managed}
