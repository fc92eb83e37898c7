"""The sweep's work on nodes with a maintenance notice.

It starts each group's next replacement, uncordons nodes that are back from their reboot, forgets
events that are long over, and starts drains that should be running and are not.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from drainer.aws import executions, scaling
from drainer.fleet.groups import membership
from drainer.fleet.services import Services
from drainer.invocation.findings import Finding, attempting
from drainer.maintenance.announcement import start_execution, withdraw
from drainer.maintenance.replacement import replace_next, waiting_in
from drainer.maintenance.schedule import is_back, pruned, scheduled, with_current_boot_id
from drainer.model.checkpoint import Checkpoint
from drainer.model.notice import Notice, Source
from drainer.model.objects import Node
from drainer.nodes.writer import NodeGone, NodeWriter

log = logging.getLogger(__name__)


@dataclass
class Done:
    restored: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    executions: list[str] = field(default_factory=list)


def reconcile(
    services: Services,
    marked: Sequence[Node],
    groups: Sequence[scaling.Group],
    findings: list[Finding],
) -> Done:
    done, arn = Done(), services.settings.state_machine_arn
    for group in groups if services.settings.on_maintenance == "replace" else ():
        with attempting(f"replacing an instance of {group.name}", findings):
            if waiting_in(group, marked, services.clock.now()):
                done.replaced += filter(None, [replace_next(services, group.name)])
    going = {i for g in groups for i, state in g.states.items() if state.startswith("Terminating")}
    running = cache(lambda: executions.running_names(services.account, arn or ""))
    for node in (each for each in marked if each.drain_state.notice(Source.MAINTENANCE)):
        writer = NodeWriter(services.cluster, node)
        with attempting(f"maintenance of {node.name}", findings), suppress(NodeGone):
            if _end_if_back(services, writer):
                done.restored.append(node.name)
            if not arn or node.drain_state.instance_id in (*going, *done.replaced):
                continue
            for drain in _drains_due(services, writer):
                if not any(name.startswith(drain.execution_name) for name in running()):
                    done.executions.append(name := start_execution(services, arn, drain))
                    log.warning(f"Nothing was draining {node.name}: started execution {name}")
    return done


def _end_if_back(services: Services, writer: NodeWriter) -> bool:
    now, is_restored = services.clock.now(), False
    for notice in scheduled(writer.node.drain_state):
        if is_back(writer.node, notice, now):
            is_restored = withdraw(services, writer.node, notice, "the node's reboot", now)
            writer.reread()
    writer.amend(lambda node: pruned(with_current_boot_id(node, now), now))
    return is_restored


def _drains_due(services: Services, writer: NodeWriter) -> list[Checkpoint]:
    """The node's drains that should have an execution by now."""
    now, instance_id = services.clock.now(), writer.node.drain_state.instance_id
    due = [
        notice
        for notice in scheduled(writer.node.drain_state)
        if not notice.ended and now < notice.deadline and not notice.is_attended(now)
        if notice.evicts or _is_too_late_to_replace(services, notice)
    ]
    if not due or not (found := membership(services, instance_id, due[0].group or None)).is_managed:
        return []
    for notice in (each for each in due if not each.evicts):
        log.warning(f"{instance_id} has not been replaced in time, so it is drained where it is")
        _let_evict(writer, notice)
    return [Checkpoint(instance_id, replace(n, evicts=True), group=found.group) for n in due]


def _is_too_late_to_replace(services: Services, notice: Notice) -> bool:
    settings = services.settings
    lead_seconds = min(settings.drain_timeout_seconds, (notice.deadline - notice.since) / 2)
    is_late = services.clock.now() >= notice.deadline - lead_seconds
    return settings.on_maintenance == "replace" and is_late


def _let_evict(writer: NodeWriter, notice: Notice) -> None:
    def evicting(node: Node) -> Node:
        known = node.drain_state.recorded(notice) or notice
        return replace(node, drain_state=node.drain_state.with_notice(replace(known, evicts=True)))

    writer.amend(evicting)
