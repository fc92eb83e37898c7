"""How a setting is declared: as a dataclass field made by `setting`, with a docstring below it.

The function reads and checks the setting's variable by that declaration. `make settings` writes
the template's parameter, the Terraform variable and the row in docs/settings.md from it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from drainer.errors import BadInput
from drainer.text import quoted

T = TypeVar("T", covariant=True)
D = TypeVar("D")

_MAX_VALUE_LENGTH = 4096  # all that Lambda allows for the whole environment


@dataclass(frozen=True)
class Kind(Generic[T]):
    """The values that a setting takes, and how its text becomes its field's value."""

    takes: str  # completes a refusal's "it takes ..."
    pattern: str = ""  # for the value, or for each item of a list; empty matches anything
    convert: Callable[[Any], T] = lambda given: given  # gets the text, or a list's items
    choices: Mapping[str, T] = field(default_factory=dict)  # each word, with its value
    limits: tuple[int, int] | None = None  # a number's least and most
    is_list: bool = False
    most_items: int | None = None
    fix_for_too_many: str = ""

    def read(self, source: Mapping[str, str], name: str, default: D) -> T | D:
        """A blank value gives `default`. A bad one is refused by name."""
        value = source.get(name, "")
        if len(value) > _MAX_VALUE_LENGTH:
            raise BadInput(f"{name} may have {_MAX_VALUE_LENGTH} characters, not {len(value)}")
        if not (value := value.strip()):
            return default
        if self.is_list:
            return self.convert(self._items(name, value))
        for word, meaning in self.choices.items():
            if word.lower() == value.lower():
                return meaning
        if self.choices or not self._allows(value):
            raise _refusal(name, value, self.takes)
        try:
            return self.convert(value)
        except BadInput as error:
            raise BadInput(f"{name} is not {self.takes}: {error.cause}", fix=error.fix) from None

    def _allows(self, value: str) -> bool:
        if self.pattern and not re.fullmatch(self.pattern, value, re.ASCII):
            return False
        return not self.limits or self.limits[0] <= int(value) <= self.limits[1]

    def _items(self, name: str, value: str) -> tuple[str, ...]:
        items = tuple(dict.fromkeys(item for each in value.split(",") if (item := each.strip())))
        for item in items or [value]:  # commas alone must not mean "any group"
            if not items or not re.fullmatch(self.pattern or ".+", item):
                raise _refusal(name, item, f"{self.takes}, separated by commas")
        if self.most_items and len(items) > self.most_items:
            cause = f"{name} may list {self.most_items} items, not {len(items)}"
            raise BadInput(cause, fix=self.fix_for_too_many)
        return items


def _refusal(name: str, value: str, takes: str) -> BadInput:
    return BadInput(f"{name} cannot be {quoted(value)}: it takes {takes}")


def choice(*words: str) -> Kind[str]:
    return Kind(" or ".join(words), choices={word: word for word in words})


def switch(**meanings: bool) -> Kind[bool]:
    """A choice of two words, of which one turns something on."""
    return Kind(" or ".join(meanings), choices=meanings)


def seconds(least: int, most: int) -> Kind[int]:
    takes = f"a whole number of seconds from {least} to {most}"
    return Kind(takes, r"\d{1,9}", int, limits=(least, most))


def count(most: int) -> Kind[int]:
    return Kind(f"a number from 1 to {most}", r"[1-9]\d{0,8}", int, limits=(1, most))


def pairs(items: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    split = (item.partition("=") for item in items)
    return tuple((key.strip(), value.strip()) for key, _, value in split)


FLAG = switch(true=True, false=False)
TEXT = Kind[str]("any text")


def setting(group: str, kind: Kind[D], default: D, *, env: str = "") -> D:
    """A field that is read from the variable `env`, or else from its own name in upper case.

    `group` places it in the console and the docs, and is one of GROUPS in codegen/parameters.py.
    """
    return field(default=default, metadata={"group": group, "kind": kind, "env": env})
