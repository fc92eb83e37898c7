"""Sets the out-of-service taint on the Node of a machine that is off, so that its pods can move.

On a running machine the taint can corrupt data, so an event only says which instance to check. EC2
is asked just before the taint is written and again just after, and the taint stays only if it
answers both times. The drain state records that we set the taint, and a taint that someone else set
is never removed.

A machine can still start while it is tainted. The taint then stays until the machine's event or the
next sweep is handled.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from drainer.aws.instances import Instance, describe_instances
from drainer.aws.power import OFF, ON, states_of
from drainer.errors import Unavailable
from drainer.fleet.groups import membership
from drainer.fleet.locate import Finder
from drainer.fleet.services import Services
from drainer.invocation.findings import Finding, attempting
from drainer.invocation.reply import Reply, reply
from drainer.model.decisions import Outcome
from drainer.model.objects import Node
from drainer.nodes.writer import NodeGone, NodeWriter

log = logging.getLogger(__name__)


@dataclass
class Done:
    tainted: list[str] = field(default_factory=list)
    untainted: list[str] = field(default_factory=list)


def answer(services: Services, instance_id: str, *, is_off: bool) -> Reply:
    """Handles an EC2 state-change event. An error fails the invocation, which Lambda retries."""
    nodes = (_nodes_if_managed if is_off else _tainted_nodes)(services, instance_id)
    to_taint = [node for node in nodes if is_off and _may_taint(node)]
    tainted = [node for node in nodes if node.drain_state.tainted]
    if services.settings.dry_run:
        found = to_taint if nodes and _is_off(services, instance_id) else tainted
        return reply(Outcome.PLANNED if found else Outcome.IGNORED, nodes=[n.name for n in found])
    # An event that says "off" checks an existing taint too: this may be the retry of an invocation
    # that wrote the taint and failed before its second check.
    untaint = _untaint_if_on if is_off else _untaint_unless_off
    if names := [node.name for node in tainted if untaint(services, node)]:
        return reply(Outcome.RESTORED, node=names[0], untainted=names)
    if names := [node.name for node in to_taint if _taint(services, node)]:
        return reply(Outcome.DISPATCHED, node=names[0], tainted=names)
    log.info(f"Ignored: no taint is to be changed for {instance_id}")
    return reply(Outcome.IGNORED)


def reconcile(services: Services, marked: Sequence[Node], findings: list[Finding]) -> Done:
    """Makes up for lost events. Our taints are removed even if AFTER_SHUTDOWN is now off."""
    done, nodes = Done(), marked
    if services.settings.after_shutdown == "taint":
        with attempting("finding machines that are off", findings):
            nodes = list(services.cluster.nodes())
    with attempting("finding machines that are on again", findings):
        tainted = [node for node in nodes if node.drain_state.tainted]
        on = states_of(services.account, [node.instance_id for node in tainted], ON)
        for node in (each for each in tainted if each.instance_id in on):
            with attempting(f"removing the taint of {node.name}", findings):
                done.untainted += [node.name] if _untaint(services, node) else []
    with attempting("finding machines that are off", findings):
        for node in _found_off(services, nodes):
            with attempting(f"tainting {node.name}", findings):
                if _is_managed(services, node.instance_id) and _taint(services, node):
                    done.tainted.append(node.name)
    return done


def _nodes_if_managed(services: Services, instance_id: str) -> list[Node]:
    nodes = services.cluster.nodes() if _is_managed(services, instance_id) else ()
    return [node for node in nodes if node.instance_id == instance_id]


def _tainted_nodes(services: Services, instance_id: str) -> list[Node]:
    """By our label, or else by name. A scan would be too costly for every launch in the account."""
    nodes = [n for n in services.cluster.nodes(marked=True) if n.instance_id == instance_id]
    if not nodes:
        instance = Instance(instance_id)
        with suppress(Unavailable):  # without its names, the Node is left to the sweep
            instance = describe_instances(services.account, [instance_id])[instance_id]
        nodes += filter(None, [Finder(services.cluster).by_name(instance)])
    return [node for node in nodes if node.drain_state.tainted]


def _found_off(services: Services, nodes: Sequence[Node]) -> list[Node]:
    if services.settings.after_shutdown != "taint":
        return []
    nodes = [node for node in nodes if node.instance_id and _may_taint(node)]
    off = states_of(services.account, [node.instance_id for node in nodes], OFF)
    # A new instance can reuse a terminated one's node name, so a Ready Node may be the new one's.
    return [
        node
        for node in nodes
        if node.instance_id in off and not (node.ready and off[node.instance_id] == "terminated")
    ]


def _may_taint(node: Node) -> bool:
    return not node.out_of_service and not node.is_unreadable


def _is_off(services: Services, instance_id: str) -> bool:
    return instance_id in states_of(services.account, [instance_id], OFF)


def _is_managed(services: Services, instance_id: str) -> bool:
    """Auto Scaling soon forgets a terminated instance, but its tags still name its group."""
    group = describe_instances(services.account, [instance_id])[instance_id].group
    found = membership(services, instance_id, group)
    if not found.is_certain:
        raise Unavailable(f"Auto Scaling could not say whether {instance_id} is managed")
    return found.is_managed


def _taint(services: Services, node: Node) -> bool:
    writer, instance_id = NodeWriter(services.cluster, node), node.instance_id
    with suppress(NodeGone):
        writer.reread()
        if not _is_off(services, instance_id):
            return False
        writer.taint(instance_id)
        if writer.node.drain_state.tainted:
            log.warning(f"Tainted {node.name} as out of service: {instance_id} is off")
            # If the machine started just before the write, its event found no taint to remove.
            try:
                return not _untaint_if_on(services, writer.node)
            except Unavailable:
                writer.untaint()  # the retry or the next sweep sets it again, if it is right
                raise
    return False


def _untaint_if_on(services: Services, node: Node) -> bool:
    return bool(states_of(services.account, [node.instance_id], ON)) and _untaint(services, node)


def _untaint_unless_off(services: Services, node: Node) -> bool:
    """Trusts the event if EC2 does not answer, since a missing taint corrupts nothing."""
    try:
        if _is_off(services, node.instance_id):
            return False
    except Unavailable as error:
        log.warning(f"Trusting the event that {node.instance_id} is on: {error}")
    return _untaint(services, node)


def _untaint(services: Services, node: Node) -> bool:
    with suppress(NodeGone):
        NodeWriter(services.cluster, node).untaint()
        log.info(f"Removed the out-of-service taint from {node.name}: {node.instance_id} is on")
        return True
    return False
