"""Reads stored JSON. Every value is validated, and unknown fields are kept to be written back."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from drainer.model.notice import NEVER
from drainer.text import quoted

T = TypeVar("T")
Json = dict[str, Any]
Reader = Callable[[object], T]

_REQUIRED: Any = object()


class Damaged(ValueError):
    """A stored value is not valid. The message names the field."""


class Fields:
    def __init__(self, raw: object, path: str) -> None:
        if not isinstance(raw, dict):
            raise Damaged(f"{path} is damaged: it is {quoted(raw)}, not an object")
        self._rest, self._path = dict(raw), path
        self._parts: dict[str, Fields] = {}

    def take(self, name: str, read: Reader[T], default: T = _REQUIRED) -> T:
        value = self._rest.pop(name, None)
        if value is None and default is not _REQUIRED:
            return default
        try:
            return read(value)
        except ValueError:
            raise Damaged(f"{self._path}.{name} is damaged: it cannot be {quoted(value)}") from None

    def maybe(self, name: str, read: Reader[T]) -> T | None:
        return self.take(name, read, None)

    def part(self, name: str) -> "Fields":
        value = self._rest.pop(name, None)
        self._parts[name] = Fields({} if value is None else value, f"{self._path}.{name}")
        return self._parts[name]

    def __bool__(self) -> bool:
        return bool(self._rest)

    def unknown(self) -> Json:
        parts = {name: rest for name, part in self._parts.items() if (rest := part.unknown())}
        return self._rest | parts


def with_unknown(known: Json, unknown: Mapping[str, Any]) -> Json:
    merged = {**known}
    for name, value in unknown.items():
        if name not in known:
            merged[name] = value
        elif isinstance(known[name], dict) and isinstance(value, dict):
            merged[name] = with_unknown(known[name], value)
        elif isinstance(known[name], list) and isinstance(value, list):
            merged[name] = [*known[name], *value]
    return merged


def if_set(**values: object) -> Json:
    """Leaves out empty values, which a reader takes for their defaults."""
    return {name: value for name, value in values.items() if value}


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError
    return value


def moment(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= NEVER:
        raise ValueError
    return float(value)


def whole(least: int = 0, most: int = 10**9) -> Reader[int]:
    def read(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
            raise ValueError
        return value

    return read


def text(pattern: str = r"[^\x00-\x1f\ud800-\udfff]{0,1024}") -> Reader[str]:
    def read(value: object) -> str:
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError
        return value

    return read


def each(read: Reader[T]) -> Reader[tuple[T, ...]]:
    def read_all(value: object) -> tuple[T, ...]:
        if not isinstance(value, list):
            raise ValueError
        return tuple(map(read, value))

    return read_all


def by_name(read: Reader[T]) -> Reader[dict[str, T]]:
    def read_all(value: object) -> dict[str, T]:
        if not isinstance(value, dict):
            raise ValueError
        return {name: read(item) for name, item in value.items()}

    return read_all


def anything(value: object) -> Any:
    return value
