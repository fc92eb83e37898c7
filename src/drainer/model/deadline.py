"""The deadline. Nobody owns it: it is worked out from the notices and the orders."""

from dataclasses import dataclass

from drainer.model.marks import Marks
from drainer.model.notice import NEVER, Notice
from drainer.model.orders import Command


@dataclass(frozen=True)
class Deadline:
    at: float = NEVER  # when waiting stops
    gone_at: float | None = None  # when the instance goes, if it does


def deadline_for(notice: Notice, marks: Marks) -> Deadline:
    """The earliest wins, but only a deadline that takes the instance binds other drains."""
    own = marks.recognised(notice)
    finals = [due_at(own, marks)] if own.final else []
    if not own.traits.by_hand:
        finals += [due_at(other, marks) for other in marks.standing if _binds(other, own, marks)]
    return Deadline(min([due_at(own, marks), *finals]), min(finals, default=None))


def due_at(notice: Notice, marks: Marks) -> float:
    """One notice's own deadline. No order moves it past the hook's limit, or moves a reclaim."""
    extension = None if notice.traits.inevitable else marks.order(Command.EXTEND, notice)
    return min(max(notice.deadline, extension.until if extension else 0), notice.limit)


def open_notices(marks: Marks, now: float) -> list[Notice]:
    return [each for each in marks.standing if not each.ended and due_at(each, marks) > now]


def _binds(other: Notice, own: Notice, marks: Marks) -> bool:
    if other.source is own.source or not other.final or due_at(other, marks) <= own.since:
        return False
    return other.traits.inevitable or not other.ended
