"""Which groups are ours. Nothing else decides that."""

from dataclasses import dataclass

from drainer.aws import scaling
from drainer.fleet.services import Services


@dataclass(frozen=True)
class Membership:
    is_ours: bool
    group: str | None = None


def names_group(pattern: str, group: str) -> bool:
    return group.startswith(pattern[:-1]) if pattern.endswith("*") else group == pattern


def owns(services: Services, group: str) -> bool:
    patterns = services.settings.groups
    return not patterns or any(names_group(pattern, group) for pattern in patterns)


def our_groups(services: Services) -> list[scaling.Group]:
    patterns = services.settings.groups
    names = () if any(pattern.endswith("*") for pattern in patterns) else patterns
    return [g for g in scaling.describe_groups(services.account, names) if owns(services, g.name)]


def membership(services: Services, instance_id: str, group: str | None) -> Membership:
    """`group` is the one that the event names, if it names any."""
    if group is None and not services.settings.groups:
        return Membership(True)
    group = group or scaling.group_of(services.account, instance_id)
    return Membership(group is not None and owns(services, group), group)
