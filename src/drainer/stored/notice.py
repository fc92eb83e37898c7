"""A notice's stored form, in an execution's state and in the drain state on the Node."""

from drainer.model.notice import NEVER, Notice, Source
from drainer.stored.fields import Fields, Json, flag, if_set, moment, text, with_unknown

SOURCES = {
    "hook": Source.HOOK,
    "spot": Source.SPOT,
    "rebalance": Source.REBALANCE,
    "manual": Source.MANUAL,
    "maintenance": Source.MAINTENANCE,
    "launch": Source.LAUNCH,
}
_NAMES = {source: name for name, source in SOURCES.items()}


def read_notice(fields: Fields) -> Notice:
    since = fields.take("since", moment)

    def after_since(value: object) -> float:
        if moment(value) < since or not value:
            raise ValueError
        return moment(value)

    return Notice(
        source=SOURCES[fields.take("source", text("|".join(SOURCES)))],
        id=fields.take("id", text(r"[-\w]{1,32}")),
        since=since,
        deadline=fields.take("deadline", after_since),
        final=fields.take("final", flag, False),
        attended_until=fields.take("attended_until", moment, 0.0),
        ended=fields.take("ended", flag, False),
        limit=fields.take("limit", moment, NEVER),
        evicts=not fields.take("cordon_only", flag, False),
        back_by=fields.take("back_by", moment, NEVER),
        overdue_since=fields.take("overdue_since", moment, 0.0),
        boot_id=fields.take("boot_id", text(), ""),
        group=fields.take("group", text(), ""),
        hook=fields.take("hook", text(), ""),
        unknown=fields.unknown(),
    )


def write_notice(notice: Notice) -> Json:
    known = {
        "source": _NAMES[notice.source],
        "id": notice.id,
        "since": notice.since,
        "deadline": notice.deadline,
        "final": notice.final,
        "attended_until": notice.attended_until,
        "ended": notice.ended,
    }
    return with_unknown(known, notice.unknown)


def write_additions(notice: Notice) -> Json:
    """The fields that the `marks` annotation has no place for."""
    return if_set(
        limit=notice.limit < NEVER and notice.limit,
        cordon_only=not notice.evicts,
        back_by=notice.back_by < NEVER and notice.back_by,
        overdue_since=notice.overdue_since,
        boot_id=notice.boot_id,
        group=notice.group,
        hook=notice.hook,
    )
