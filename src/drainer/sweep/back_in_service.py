"""Removes our cordon, labels and drain state from a node whose instance is in service again."""

import logging
from collections.abc import Iterable

from drainer.aws import scaling
from drainer.fleet.groups import owns
from drainer.fleet.services import Services
from drainer.invocation.reply import Reply, reply
from drainer.maintenance.schedule import REDELIVERY_SECONDS, scheduled
from drainer.model.checkpoint import LifecycleAction
from drainer.model.commands import CommandKind
from drainer.model.deadline import open_notices
from drainer.model.decisions import Outcome
from drainer.model.drain_state import DrainState
from drainer.model.notice import Notice, Source
from drainer.model.objects import Node
from drainer.nodes.writer import NodeWriter

log = logging.getLogger(__name__)

_RECLAIM_SECONDS = 300  # a spot instance stays InService until Auto Scaling sees that it has gone
_ARRIVING = (
    "Pending",
    "Pending:Wait",
    "Pending:Proceed",
    "ReplacingRootVolume",
    "ReplacingRootVolume:Proceed",
)
_LAG_SECONDS = 15


def should_restore(node: Node, now: float) -> bool:
    """Whether to restore a node whose instance is InService.

    That state is not enough: an instance under a rebalance or spot notice never left it.
    """
    state = node.drain_state
    if state.has_foreign_notices or any(
        notice.traits.inevitable and now < notice.deadline + _RECLAIM_SECONDS
        for notice in state.standing
    ):
        return False
    # Keep a cancel on record while a sleeping drain or a repeated event could restart the drain.
    if not state.left_service and any(_needs_its_cancel(state, n, now) for n in state.notices):
        return False
    if not node.cordoned:
        return True  # someone has uncordoned it
    if scheduled(state):
        return False  # the maintenance is overdue, but still to come
    return state.left_service and all(n.traits.holds_instance for n in open_notices(state, now))


def _needs_its_cancel(state: DrainState, notice: Notice, now: float) -> bool:
    if not (cancel := state.command(CommandKind.CANCEL, notice)):
        return False
    if notice.traits.scheduled:
        return now < cancel.at + REDELIVERY_SECONDS
    return now < notice.deadline and not (notice.traits.by_hand and notice.ended)


def restore(
    services: Services, marked: Iterable[Node], groups: Iterable[scaling.Group]
) -> list[str]:
    """Returns the names of the nodes that it restored.

    `groups` must be read after `marked`, or a drain that has just begun would look InService.
    """
    in_service = {
        instance: group.name
        for group in groups
        for instance, state in group.states.items()
        if state == "InService"
    }
    restored = []
    for node in marked:
        instance_id = node.drain_state.instance_id
        if instance_id not in in_service or not should_restore(node, services.clock.now()):
            continue
        hook = node.drain_state.notice(Source.HOOK)
        action = LifecycleAction(in_service[instance_id], services.settings.hook_name, instance_id)
        if hook and not hook.ended and scaling.heartbeat(services.account, action):
            continue  # the hook still holds the instance, so the group's listing is stale
        if NodeWriter(services.cluster, node).restore():
            log.info(f"Restored {node.name}, whose instance {instance_id} is in service")
            restored.append(node.name)
    return restored


def restore_launched(services: Services, group: str, instance_id: str) -> Reply:
    if not owns(services, group):
        return reply(Outcome.IGNORED)
    if services.settings.dry_run:
        return reply(Outcome.PLANNED)
    marked = [
        n for n in services.cluster.nodes(marked=True) if n.drain_state.instance_id == instance_id
    ]
    restored = restore(
        services, marked, _describe_once_in_service(services, group, instance_id) if marked else []
    )
    outcome = Outcome.RESTORED if restored else Outcome.IGNORED
    return reply(outcome, node=next(iter(restored), None))


def _describe_once_in_service(
    services: Services, name: str, instance_id: str
) -> list[scaling.Group]:
    """The event can come before the group's listing shows the instance in service."""
    clock = services.clock
    give_up_at = min(clock.now() + _LAG_SECONDS, services.timetable.work_until)
    while True:
        groups = scaling.describe_groups(services.account, [name])
        is_arriving = any(group.states.get(instance_id) in _ARRIVING for group in groups)
        if not is_arriving or clock.now() >= give_up_at:
            return groups
        clock.sleep(1)
