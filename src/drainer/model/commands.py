"""Operator commands: `drainer extend`, `release` and `cancel`, as recorded on a Node."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from drainer.model.notice import Notice

UNCORDON = "kubectl uncordon"  # is named as the author of the cancel that it causes


class CommandKind(StrEnum):
    EXTEND = "extend"
    RELEASE = "release"
    CANCEL = "cancel"


@dataclass(frozen=True)
class OperatorCommand:
    kind: CommandKind
    by: str
    at: float
    notices: tuple[str, ...]  # the keys of the notices that it applies to, so never a later drain
    until: float = 0  # the deadline that an extension asks for
    keeps_until: float = 0  # and how long it asks the drain to keep pods for their workloads
    unknown: Mapping[str, object] = field(default_factory=dict)  # stored by another release

    def applies_to(self, notice: Notice) -> bool:
        """A Health event that was sent in a later second than the command reopens its notice."""
        is_reopened = notice.traits.scheduled and int(notice.since) > self.at
        return notice.key in self.notices and not is_reopened
