"""Has Auto Scaling replace instances before their maintenance, one instance of a group at a time.

No replacement starts while the group lists an instance as launching or terminating. That listing
lags behind our request, so a lock covers the gap: `replacing_until` on the instance's Node. An
invocation writes its own lock first and only then lists the other Nodes' locks, so of two that
race, at least one sees the other and backs off.

This guarantees that concurrent events and sweeps start at most one replacement in a group, as long
as the listing catches up before the lock expires. It does not guarantee progress: both may back
off, and the next sweep then tries again. Nor does it hold back terminations that others start.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress

from drainer.aws import power, scaling
from drainer.aws.account import AwsError
from drainer.aws.instances import describe_instances
from drainer.errors import Unavailable
from drainer.fleet.groups import owns
from drainer.fleet.locate import Finder
from drainer.fleet.services import Services
from drainer.maintenance.schedule import is_back, scheduled
from drainer.model.notice import LONGEST_INVOCATION_SECONDS
from drainer.model.objects import Node
from drainer.nodes.writer import NodeGone, NodeWriter

log = logging.getLogger(__name__)

_LOCK_SECONDS = 360  # longer than the invocation that took the lock can run
_CHANGING = ("Pending", "Terminating", "ReplacingRootVolume")
_TIE_CHECKS, _TIE_PAUSE_SECONDS = 8, 0.25


def replace_next(services: Services, name: str) -> str | None:
    """Asks Auto Scaling to replace the group's next instance, if it may go now. Returns its id."""
    marked, group = list(services.cluster.nodes(marked=True)), _describe(services, name)
    now = services.clock.now()
    if not (waiting := waiting_in(group, marked, now)) or not owns(services, name):
        return None
    node, instance_id = waiting[0], waiting[0].drain_state.instance_id
    why = _why_locked(_lock_holders(group, marked, now)) or _why_unsettled(group)
    why = why or _why_unprepared(services, group, waiting)
    if not why:
        with suppress(NodeGone):
            why = _lock_and_replace(services, group, NodeWriter(services.cluster, node))
            if not why:
                log.info(f"Asked Auto Scaling to replace {instance_id} before its maintenance")
                return instance_id
    log.info(f"{instance_id} waits to be replaced: {why or 'its node has just gone'}")
    return None


def waiting_in(group: scaling.Group, marked: Sequence[Node], now: float) -> list[Node]:
    """The group's nodes that wait to be replaced, earliest maintenance first."""
    waiting = [
        node
        for node in marked
        if group.states.get(node.drain_state.instance_id) == "InService" and _is_due(node, now)
    ]
    return sorted(
        waiting, key=lambda n: (scheduled(n.drain_state)[0].scheduled_at, n.drain_state.instance_id)
    )


def _is_due(node: Node, now: float) -> bool:
    return any(not is_back(node, notice, now) for notice in scheduled(node.drain_state))


def _lock_and_replace(services: Services, group: scaling.Group, writer: NodeWriter) -> str | None:
    """Returns None if the replacement was requested, or else the reason why it was not."""
    now, instance_id = services.clock.now(), writer.node.drain_state.instance_id
    expires_at = now + _LOCK_SECONDS + services.random.random()  # unique, so it names its owner
    writer.amend(
        lambda n: (
            n.with_state(replacing_until=expires_at)
            if _is_due(n, now) and not _holds_lock(n, now)
            else n
        )
    )
    if writer.node.drain_state.replacing_until != expires_at:
        return "another invocation has dealt with it"
    may_be_going = False
    try:
        why = _why_locked(_other_lock_holders(services, group, instance_id))
        group = _describe(services, group.name)
        if why := why or _why_unsettled(group):
            return why
        if group.states.get(instance_id) != "InService":
            return "it is no longer in service"
        may_be_going = True
        try:
            power.replace_instance(services.account, instance_id)
        except AwsError as error:
            # Only a clear refusal shows that no termination began. Otherwise keep the lock.
            is_busy = error.is_throttled or error.code.startswith("Scaling")
            may_be_going = not (error.is_permanent or is_busy)
            raise
        return None
    finally:
        if not may_be_going:
            with suppress(Unavailable):  # the lock expires anyway
                writer.amend(lambda node: node.with_state(replacing_until=0))


def _other_lock_holders(services: Services, group: scaling.Group, instance_id: str) -> list[str]:
    """If two lock at once and see each other, the lower id waits for the other to unlock."""
    for _ in range(_TIE_CHECKS):
        marked = list(services.cluster.nodes(marked=True))
        others = [i for i in _lock_holders(group, marked, services.clock.now()) if i != instance_id]
        if not others or min(others) < instance_id:
            break
        services.clock.sleep(_TIE_PAUSE_SECONDS)
    return others


def _holds_lock(node: Node, now: float) -> bool:
    return now < node.drain_state.replacing_until <= now + LONGEST_INVOCATION_SECONDS


def _lock_holders(group: scaling.Group, marked: Sequence[Node], now: float) -> list[str]:
    holders = [node.drain_state.instance_id for node in marked if _holds_lock(node, now)]
    return [each for each in holders if each in group.states]


def _why_locked(holders: Sequence[str]) -> str | None:
    return f"{holders[0]} is being replaced first" if holders else None


def _why_unsettled(group: scaling.Group) -> str | None:
    for instance_id, state in group.states.items():
        if state.startswith(_CHANGING) and not state.endswith(":Retained"):
            return f"{instance_id} is {state}"
    return f"{group.name} is short of its desired capacity" if group.is_short else None


def _why_unprepared(
    services: Services, group: scaling.Group, waiting: Sequence[Node]
) -> str | None:
    """Auto Scaling never waits for a Node, so replacements that cannot join would empty a group."""
    hook = scaling.describe_hook(services.account, group.name, services.settings.hook_name)
    if not (hook and hook.terminating):
        return f"{group.name} lacks the termination hook, so nothing would drain it"
    leaving, finder = {node.drain_state.instance_id for node in waiting}, Finder(services.cluster)
    staying = [i for i, state in group.states.items() if state == "InService" and i not in leaving]
    for instance in describe_instances(services.account, staying).values():
        if not ((node := finder.by_scan(instance)) and node.ready):
            return f"{instance.id} has no Ready node"
    return None


def _describe(services: Services, name: str) -> scaling.Group:
    return next(iter(scaling.describe_groups(services.account, [name])), scaling.Group(name, {}))
