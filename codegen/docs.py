"""The tables of docs/settings.md, one for each group."""

from itertools import groupby

from codegen import template
from codegen.parameters import Parameter

_HEAD = "| Parameter | Variable | Default | Meaning |\n| --- | --- | --- | --- |\n"


def regions(parameters: list[Parameter]) -> dict[str, str]:
    return {
        group: f"\n{_HEAD}{''.join(map(_row, members))}\n"
        for group, members in groupby(parameters, lambda each: each.group)
    }


def _row(parameter: Parameter) -> str:
    default = template.declaration(parameter)["Default"]
    sentences = (parameter.description, _values(parameter), parameter.special.template_note)
    cells = [
        f"`{each}`" if each != "" else "" for each in (parameter.name, parameter.variable, default)
    ]
    cells.append(" ".join(filter(None, sentences)).replace("|", r"\|"))
    return "".join(f"| {cell} " if cell else "| " for cell in cells) + "|\n"


def _values(parameter: Parameter) -> str:
    kind = parameter.kind
    if kind.limits:
        return f"From {kind.limits[0]:,} to {kind.limits[1]:,}."
    if kind.most_items:
        return f"Up to {kind.most_items}."
    if kind.choices and not (parameter.is_flag and parameter.default):
        *others, last = (f"`{word}`" for word in kind.choices)
        return f"Takes {', '.join(others)} or {last}."
    return ""
