"""Giving a drain an order: whether it can be obeyed, and what comes of it."""

from dataclasses import dataclass, replace
from functools import reduce

from drainer.drain.node_keeper import NodeKeeper
from drainer.errors import DrainerError
from drainer.model.deadline import deadline_for, due_at, open_notices
from drainer.model.marks import Marks
from drainer.model.notice import LONGEST_HOOK_SECONDS, NEVER, Notice, Source
from drainer.model.objects import Node
from drainer.model.orders import Command, Order
from drainer.text import timestamp

_SEE_STATUS = "See `drainer status`."


@dataclass(frozen=True)
class Extension:
    was_at: float
    at: float
    limited_by: str = ""  # what kept it from moving as far as was asked


def under_way(node: Node, now: float) -> list[Notice]:
    """An uncordon calls a drain off, unless its instance is going."""
    marks = node.marks
    if node.cordoned:
        return [notice for notice in marks.standing if not notice.ended]
    return open_notices(marks, now) if marks.is_going else []


def deadline_at(node: Node, now: float) -> float:
    return min((deadline_for(n, node.marks).at for n in under_way(node, now)), default=NEVER)


def extend(keeper: NodeKeeper, seconds: float, by: str, now: float) -> Extension:
    result = Extension(NEVER, NEVER)

    def extended(node: Node) -> Node:
        nonlocal result
        node, result = extension(node, seconds, by, now)
        return node

    keeper.amend(extended)
    return result


def extension(node: Node, seconds: float, by: str, now: float) -> tuple[Node, Extension]:
    """Every deadline that can move does, so that the next one does not end the drain instead."""
    notices, was_at = _steerable(node, now), deadline_at(node, now)
    if was_at >= NEVER:
        raise DrainerError(f"the drain of {node.name} has no deadline to extend")
    orders = [
        Order(Command.EXTEND, by, now, (notice.key,), _later(notice, node.marks, seconds, now))
        for notice in notices
        if not notice.traits.inevitable and notice.deadline < NEVER
    ]
    node = replace(node, marks=reduce(Marks.with_order, orders, node.marks))
    at = deadline_at(node, now)
    limit = _limit(node.marks, at) if at < max(was_at, now) + seconds else ""
    if at <= was_at:
        raise DrainerError(f"the deadline of {node.name} cannot move past {limit}")
    return node, Extension(was_at, at, limit)


def held_by(node: Node, now: float) -> Notice:
    """The notice of the hook that a release would complete."""
    notices = _steerable(node, now)
    for notice in notices:
        if notice.traits.holds_instance:
            return notice
    sources = " and ".join(notice.source for notice in notices)
    raise DrainerError(
        f"no hook holds the instance of {node.name}: it drains for a {sources} notice",
        fix="It goes by itself." if node.marks.is_going else "Use `drainer cancel` to stop that.",
    )


def release(keeper: NodeKeeper, hook: Notice, by: str, now: float) -> None:
    """`hook` is the one that the operator was asked about."""
    keeper.reread()
    if held_by(keeper.node, now).key != hook.key:
        raise DrainerError(f"another drain of {keeper.node.name} has begun", fix=_SEE_STATUS)
    keys = [notice.key for notice in under_way(keeper.node, now) if not notice.traits.by_hand]
    keeper.give(Order(Command.RELEASE, by, now, tuple(keys)))


def cancel(keeper: NodeKeeper, by: str, now: float) -> None:
    """Also undoes what a drain that has ended left on the node."""
    node = keeper.node
    marks = _readable(node)
    _refuse_if_going(node)
    is_changed = node.cordoned and (marks.cordoned or marks.cordoned_by_hand)
    if not (under_way(node, now) or is_changed or (node.excluded and marks.excluded)):
        fix = "Its cordon is not ours: use `kubectl uncordon`." if node.cordoned else _SEE_STATUS
        raise DrainerError(f"no drain of {node.name} is under way", fix=fix)
    keeper.call_off(Order(Command.CANCEL, by, now, tuple(n.key for n in marks.standing)))
    _refuse_if_going(keeper.node)  # a notice may have come in between


def _refuse_if_going(node: Node) -> None:
    if node.marks.is_going:
        raise DrainerError(
            f"the instance of {node.name} is going away, so its drain cannot be called off",
            fix="Use `drainer extend` for more time, or `drainer release` to let it go now.",
        )


def _readable(node: Node) -> Marks:
    if node.sealed:
        raise DrainerError(
            f"the marks on {node.name} cannot be read, so no order can be recorded there",
            fix="Use a drainer command as new as the stack.",
        )
    return node.marks


def _steerable(node: Node, now: float) -> list[Notice]:
    marks = _readable(node)
    if notices := under_way(node, now):
        return notices
    last = f": the last one ended as {marks.outcome}" if marks.outcome else ""
    raise DrainerError(f"no drain of {node.name} is under way{last}", fix=_SEE_STATUS)


def _later(notice: Notice, marks: Marks, seconds: float, now: float) -> float:
    latest = notice.since + LONGEST_HOOK_SECONDS if notice.traits.holds_instance else NEVER - 1
    return min(max(due_at(notice, marks), now) + seconds, notice.limit, latest)


def _limit(marks: Marks, at: float) -> str:
    what = "the hook's global timeout"
    for notice in marks.standing:
        if notice.traits.inevitable and due_at(notice, marks) == at:
            what = "the spot reclaim" if notice.source is Source.SPOT else f"the {notice.source}"
    return f"{what}, at {timestamp(at)}"
