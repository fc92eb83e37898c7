"""Reads an event's fields by dotted path. A bad field raises BadInput, which names it."""

import re
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

from drainer.errors import BadInput
from drainer.model.notice import NEVER
from drainer.settings import Settings
from drainer.text import quoted

SEE_SAMPLES = "See the samples in events/."
_LINE = r"[^\x00-\x1f\ud800-\udfff]{1,255}"

Json = dict[str, Any]


@dataclass(frozen=True)
class Ignore:
    why: str


def value_at(event: Json, path: str) -> object:
    """None if the last field of the path is missing."""
    holder, _, key = path.rpartition(".")
    fields = _required(event, holder) if holder else event
    if not isinstance(fields, dict):
        raise BadInput(
            f"the event's {holder} must be an object, not {quoted(fields)}", fix=SEE_SAMPLES
        )
    return fields.get(key)


def text_at(event: Json, path: str, pattern: str = _LINE) -> str:
    value = _required(event, path)
    if not isinstance(value, str) or not re.fullmatch(pattern, value.strip(), re.ASCII):
        raise refusal(path, value)
    return value.strip()


def optional_text_at(event: Json, path: str) -> str:
    return "" if value_at(event, path) in (None, "") else text_at(event, path)


def list_at(event: Json, path: str) -> list[object]:
    value = value_at(event, path)
    if value is not None and not isinstance(value, list):
        raise refusal(path, value)
    return value or []


def time_at(event: Json, path: str) -> float:
    """Epoch seconds, from RFC 3339 or as AWS Health writes it: Thu, 3 Sep 2026 13:19:03 GMT."""
    text = text_at(event, path)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            time = parse(text.upper())
        except (ValueError, OverflowError):
            continue
        if time.tzinfo and 0 < time.timestamp() < NEVER:
            return time.timestamp()
    raise refusal(path, text, "Write it as 2026-01-31T09:30:00Z.")


def sent_at(event: Json, settings: Settings, now: float) -> float:
    return now if settings.local else min(time_at(event, "time"), now)


def refusal(path: str, value: object, fix: str = SEE_SAMPLES) -> BadInput:
    return BadInput(f"the event's {path} cannot be {quoted(value)}", fix=fix)


def _required(event: Json, path: str) -> object:
    if (value := value_at(event, path)) is None:
        raise BadInput(f"the event has no {path}", fix=SEE_SAMPLES)
    return value
