"""Nodes that carry a maintenance notice: ending it, taking turns, and drains that were lost."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from drainer.aws import executions, scaling
from drainer.drain.node_keeper import NodeGone, NodeKeeper
from drainer.fleet.groups import membership
from drainer.fleet.replacement import replace_next, waiting_in
from drainer.fleet.services import Services
from drainer.function.maintenance import start_execution, withdraw
from drainer.model.checkpoint import Checkpoint
from drainer.model.maintenance import is_back, scheduled, with_boot_noted
from drainer.model.notice import Notice
from drainer.model.objects import Node
from drainer.sweep.findings import Finding, attempting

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
    for node in (each for each in marked if scheduled(each.marks)):
        keeper = NodeKeeper(services.cluster, node)
        with attempting(f"maintenance of {node.name}", findings), suppress(NodeGone):
            if _end_if_back(services, keeper):
                done.restored.append(node.name)
            if not arn or node.marks.instance_id in (*going, *done.replaced):
                continue
            for drain in _unattended(services, keeper):
                if not any(name.startswith(drain.execution_name) for name in running()):
                    done.executions.append(name := start_execution(services, arn, drain))
                    log.warning(f"Nothing was draining {node.name}: started execution {name}")
    return done


def _end_if_back(services: Services, keeper: NodeKeeper) -> bool:
    now, is_restored = services.clock.now(), False
    for notice in scheduled(keeper.node.marks):
        if is_back(keeper.node, notice, now):
            is_restored = withdraw(services, keeper.node, notice, "the node's reboot")
            keeper.reread()
    keeper.amend(lambda node: with_boot_noted(node, now))
    return is_restored


def _unattended(services: Services, keeper: NodeKeeper) -> list[Checkpoint]:
    """The drains that should be running."""
    now, instance_id = services.clock.now(), keeper.node.marks.instance_id
    due = [
        notice
        for notice in scheduled(keeper.node.marks)
        if not notice.ended and now < notice.deadline and not notice.is_attended(now)
        if notice.evicts or _has_missed_its_turn(services, notice)
    ]
    if not due or not (found := membership(services, instance_id, due[0].group or None)).is_ours:
        return []
    for notice in (each for each in due if not each.evicts):
        log.warning(f"{instance_id} has not been replaced in time, so it is drained where it is")
        _let_evict(keeper, notice)
    return [Checkpoint(instance_id, replace(n, evicts=True), group=found.group) for n in due]


def _has_missed_its_turn(services: Services, notice: Notice) -> bool:
    settings = services.settings
    lead_seconds = min(settings.drain_timeout_seconds, (notice.deadline - notice.since) / 2)
    is_late = services.clock.now() >= notice.deadline - lead_seconds
    return settings.on_maintenance == "replace" and is_late


def _let_evict(keeper: NodeKeeper, notice: Notice) -> None:
    def evicting(node: Node) -> Node:
        known = node.marks.recorded(notice) or notice
        return replace(node, marks=node.marks.with_notice(replace(known, evicts=True)))

    keeper.amend(evicting)
