"""Parses an AWS Health event into a notice and the instances that it names. Makes no calls."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from drainer.errors import BadInput
from drainer.invocation.event_fields import (
    Ignore,
    Json,
    list_at,
    optional_text_at,
    refusal,
    sent_at,
    text_at,
    time_at,
    value_at,
)
from drainer.model.notice import NEVER, Notice, Source, notice_id
from drainer.model.objects import INSTANCE_ID
from drainer.settings import Settings
from drainer.text import quoted

# Codes come in families, such as AWS_EC2_PERSISTENT_INSTANCE_RETIREMENT_EXPEDITED.
_TAKES_MACHINE = (
    r"AWS_EC2_(\w+_)?(RETIREMENT|STOP|TERMINATION|REBOOT|POWER)_(\w+_)?(SCHEDULED|EXPEDITED)"
)
_RESTARTS_MACHINE = r"_(REBOOT|POWER)_"
_USUAL_WINDOW_SECONDS = 2 * 3600
_ARN = r"arn:[!-~]{1,1596}"


@dataclass(frozen=True)
class Maintenance:
    """One page of an event. Only `is_closed` also applies to the instances on other pages."""

    notice: Notice
    affected: tuple[str, ...] = ()
    resolved: tuple[str, ...] = ()
    is_closed: bool = False


def read_health_event(event: Json, settings: Settings, now: float) -> Maintenance | Ignore:
    if why := _why_ignored(event, settings):
        return Ignore(why)
    identity = notice_id(text_at(event, "detail.eventArn", _ARN))
    since = sent_at(event, settings, now)
    if optional_text_at(event, "detail.statusCode").lower() == "closed":
        closed = Maintenance(Notice(Source.MAINTENANCE, identity, since, since), is_closed=True)
        with suppress(BadInput):  # the event closes whether or not its instances can be read
            closed = replace(closed, resolved=tuple(_instances(event)))
        return closed
    # Under `sam local`, a sample event's window is moved as if the event had been sent just now.
    shift = since - time_at(event, "time") if settings.local else 0
    starts_at = time_at(event, "detail.startTime")
    notice = Notice(
        Source.MAINTENANCE,
        identity,
        since,
        deadline=min(max(since, starts_at + shift), NEVER),
        final=True,
        evicts=settings.on_maintenance == "drain",
        back_by=min(max(1, _back_by(event, starts_at) + shift), NEVER),
    )
    if notice.deadline <= now:
        # AWS takes the machine some time after its date, so no grace period is cut for it.
        deadline, overdue_since = now + settings.drain_timeout_seconds, max(1, starts_at + shift)
        notice = replace(notice, deadline=deadline, final=False, overdue_since=overdue_since)
    named = _instances(event)
    return Maintenance(
        notice,
        affected=tuple(each for each, is_resolved in named.items() if not is_resolved),
        resolved=tuple(each for each, is_resolved in named.items() if is_resolved),
    )


def _why_ignored(event: Json, settings: Settings) -> str | None:
    if settings.on_maintenance == "ignore":
        return "ON_MAINTENANCE is ignore"
    for about, here in (("eventRegion", "region"), ("affectedAccount", "account")):
        place = optional_text_at(event, f"detail.{about}")
        if place and place != text_at(event, here):
            return f"this is a copy of an event in {here} {quoted(place)}"
    if str(value_at(event, "detail.backupEvent")).lower() == "true":
        return "this is a copy of another region's event"
    code = text_at(event, "detail.eventTypeCode", r"[-\w]{1,255}")
    is_scheduled = text_at(event, "detail.eventTypeCategory").lower() == "scheduledchange"
    if not (is_scheduled and re.fullmatch(_TAKES_MACHINE, code, re.IGNORECASE)):
        return f"{quoted(code)} takes no machine away at a scheduled time"
    return None


def _back_by(event: Json, starts_at: float) -> float:
    """When a reboot's window ends. A retirement has no end: it may come any time after its date."""
    if not re.search(_RESTARTS_MACHINE, text_at(event, "detail.eventTypeCode"), re.IGNORECASE):
        return math.inf
    ends_at = time_at(event, "detail.endTime") if optional_text_at(event, "detail.endTime") else 0
    return ends_at if ends_at > starts_at else starts_at + _USUAL_WINDOW_SECONDS


def _instances(event: Json) -> dict[str, bool]:
    """Maps each instance id to whether it is resolved. Hosts, volumes and the like are left out."""
    path, named = "detail.affectedEntities", {}
    if not (entities := list_at(event, path)):
        path = "resources"
        entities = [{"entityValue": each} for each in list_at(event, path)]
    for entity in entities:
        if not isinstance(entity, dict) or not isinstance(value := entity.get("entityValue"), str):
            raise refusal(f"entry in {path}", entity)
        if found := re.fullmatch(rf"(?:arn:.*:instance/)?({INSTANCE_ID})", value.strip()):
            named[found[1]] = str(entity.get("status")).strip().upper() == "RESOLVED"
    return named
