"""The generated parts of template.yaml."""

from itertools import groupby

import yaml

from codegen.parameters import GROUPS, Parameter, plain


def regions(parameters: list[Parameter]) -> dict[str, str]:
    groups = [
        {"Label": {"default": GROUPS[group]}, "Parameters": tuple(each.name for each in members)}
        for group, members in groupby(parameters, lambda each: each.group)
    ]
    return {
        "groups": _yaml(groups),
        "parameters": _yaml({each.name: declaration(each) for each in parameters}),
        "variables": "".join(
            f"{each.variable}: {_value(each)}\n" for each in parameters if each.variable
        ),
    }


def declaration(parameter: Parameter) -> dict[str, object]:
    """The parameter's entry under Parameters."""
    special = parameter.special
    entry = _type_and_constraints(parameter) | dict(special.template)
    if entry["Type"] == "CommaDelimitedList":  # the template's Rules check a list's items
        entry = {key: entry[key] for key in ("Type", "Default")}
    return entry | {
        "Description": plain(f"{parameter.description} {special.template_note}".strip())
    }


def _type_and_constraints(parameter: Parameter) -> dict[str, object]:
    kind, default = parameter.kind, parameter.default
    if parameter.is_number and default:
        number: dict[str, object] = {"Type": "Number", "Default": int(default)}
        if kind.limits:
            return number | {"MinValue": kind.limits[0], "MaxValue": kind.limits[1]}
        return number | {"AllowedValues": tuple(map(int, kind.choices))}
    # A Number cannot be empty, so a number that may be unset is a String too.
    text: dict[str, object] = {"Type": "String", "Default": default}
    if kind.choices:
        return text | {"AllowedValues": tuple(kind.choices) if default else ("", *kind.choices)}
    if kind.limits:
        pattern, takes = f"^({numbers_pattern(*kind.limits)})?$", f"{parameter.takes}, or nothing"
    elif kind.is_list and not parameter.variable:  # resources take it, and they need a real list
        return text | {"Type": "CommaDelimitedList"}
    elif kind.is_list:
        item = f" *({kind.pattern or '[^,]+'}) *"
        others = f"{{0,{kind.most_items - 1}}}" if kind.most_items else "*"
        pattern = f"^({item}(,{item}){others})?$"
        takes = f"{parameter.takes}, separated by commas, and cannot end in a comma"
    elif kind.pattern:
        pattern, takes = parameter.whole_pattern, parameter.takes
    else:
        return text
    return text | {"AllowedPattern": pattern, "ConstraintDescription": f"takes {takes}"}


def numbers_pattern(least: int, most: int) -> str:
    """Matches the whole numbers from `least` to `most`, written with no leading zero."""
    parts = []
    while least <= most:
        # Each part is some fixed digits, a range for one digit, and `free` digits of any value.
        free = 0
        while least and least % 10 ** (free + 1) == 0 and least + 10 ** (free + 1) - 1 <= most:
            free += 1
        step = 10**free
        fixed, first = divmod(least // step, 10)
        last = min(9, first + (most + 1 - least) // step - 1)
        digit = f"[{first}-{last}]" if first < last else str(first)
        parts.append(f"{fixed or ''}{digit}{'[0-9]' * free}")
        least += (last - first + 1) * step
    return "|".join(parts)


def _value(parameter: Parameter) -> str:
    return parameter.special.template_value or f"!Ref {parameter.name}"


class _Dumper(yaml.SafeDumper):
    """Writes as the rest of the template is written: a tuple on one line, and double quotes."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_tuple(self, items: tuple[object, ...]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)

    def write_single_quoted(self, text: str, split: bool = True) -> None:
        self.write_double_quoted(text, split)


_Dumper.add_representer(tuple, _Dumper.represent_tuple)


def _yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=10_000)
