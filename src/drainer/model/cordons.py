"""How a drain changes its Node, as pure functions. A drain writes the result; a plan does not."""

from dataclasses import replace

from drainer.model.commands import CommandKind
from drainer.model.drain_state import DrainRecord
from drainer.model.notice import Notice
from drainer.model.objects import Node


def cordoned(node: Node, instance_id: str) -> Node:
    return replace(node, cordoned=True).with_state(
        cordoned=node.drain_state.cordoned or not node.cordoned,
        instance_id=instance_id or node.drain_state.instance_id,
    )


def joined(node: Node, instance_id: str, notice: Notice, record: DrainRecord | None = None) -> Node:
    """Cordoned, with the notice and its drain's first record, unless that drain was cancelled."""
    own = node.drain_state.recognised(notice)
    if node.drain_state.command(CommandKind.CANCEL, own):
        return node
    node = cordoned(node, instance_id)
    state = node.drain_state.joined_by(own)
    if notice.traits.by_hand:  # no sweep may undo a person's cordon
        by_hand = state.cordoned or state.cordoned_by_hand
        state = replace(state, cordoned=False, cordoned_by_hand=by_hand)
    if record and own.key not in state.records:
        state = state.with_record(own, record)
    return replace(node, drain_state=state)


def undone(node: Node) -> Node:
    """The node without the cordon and the label, where it was we who set them."""
    return replace(
        node,
        cordoned=node.cordoned and not node.drain_state.cordoned,
        excluded=node.excluded and not node.drain_state.excluded,
    )
