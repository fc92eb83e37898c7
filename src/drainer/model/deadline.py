"""The deadline. Nobody owns it: it is worked out from the notices whenever it is needed."""

from dataclasses import dataclass

from drainer.model.marks import Marks
from drainer.model.notice import NEVER, Notice


@dataclass(frozen=True)
class Deadline:
    at: float = NEVER  # when waiting stops
    gone_at: float | None = None  # when the instance goes, if it does


def deadline_for(notice: Notice, marks: Marks) -> Deadline:
    """The earliest wins, but only a deadline that takes the instance binds other drains."""
    own = marks.recognised(notice)
    finals = [_due(own)] if own.final else []
    if not own.traits.by_hand:
        finals += [_due(other) for other in marks.notices if _binds(other, own)]
    return Deadline(min([_due(own), *finals]), min(finals, default=None))


def open_notices(marks: Marks, now: float) -> list[Notice]:
    return [notice for notice in marks.notices if not notice.ended and _due(notice) > now]


def _due(notice: Notice) -> float:
    return min(notice.deadline, notice.limit)


def _binds(other: Notice, own: Notice) -> bool:
    if other.source is own.source or not other.final or _due(other) <= own.since:
        return False
    return other.traits.inevitable or not other.ended
