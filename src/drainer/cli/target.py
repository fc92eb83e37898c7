"""From a node name, a private IP or an instance id to the node."""

import re
from ipaddress import ip_address

from drainer.aws.instances import Instance, describe_instances
from drainer.cli.options import Options
from drainer.errors import DrainerError, Unavailable
from drainer.fleet.locate import Finder, canonical
from drainer.model.objects import INSTANCE_ID, Node

_SEE_NODES = "See `kubectl get nodes -o wide`."


def find_target(options: Options, target: str) -> Node:
    if re.fullmatch(INSTANCE_ID, target):
        node = _by_instance(options, target)
    elif re.fullmatch(r"\w[-\w.:]*", target):
        node = options.cluster.node(target) or _by_address(options, target)
    else:
        node = None
    if node is None:
        raise DrainerError(f"no node has the name, IP or instance id {target!r}", fix=_SEE_NODES)
    return node


def _by_instance(options: Options, instance_id: str) -> Node | None:
    finder = Finder(options.cluster)
    if node := finder.find(Instance(instance_id)):
        return node
    named = options.cluster.node(instance_id)
    if named and not named.instance_id:
        return named
    try:
        instance = describe_instances(options.account, [instance_id])[instance_id]
    except Unavailable as error:
        cause = f"no node's providerID names {instance_id}, and EC2 cannot help: {error.cause}"
        raise DrainerError(cause, fix="Name the node instead.") from None
    return finder.by_scan(instance)


def _by_address(options: Options, text: str) -> Node | None:
    try:
        address = str(ip_address(text))
    except ValueError:
        return None
    nodes = [node for node in options.cluster.nodes() if address in map(canonical, node.addresses)]
    if len(nodes) > 1:
        names = " and ".join(sorted(node.name for node in nodes))
        raise DrainerError(f"{names} all have the IP {text}", fix="Name the node instead.")
    return nodes[0] if nodes else None
