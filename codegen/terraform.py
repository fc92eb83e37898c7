"""terraform/settings.tf, laid out as `tofu fmt` would."""

import json
import re
from collections.abc import Iterator

from codegen.parameters import Parameter, plain

_OPENING = "# Written by `make settings`, do not edit. docs/settings.md explains these variables.\n"


def file(parameters: list[Parameter]) -> str:
    snake_names = {each.name: each.snake_name for each in parameters}
    values = {each.variable: _value(each) for each in parameters if each.variable}
    environment = f"locals {{\n  settings = {{\n{_aligned(values, 4)}  }}\n}}\n"
    return "\n".join(
        [_OPENING, *(_variable(each, snake_names) for each in parameters), environment]
    )


def _variable(parameter: Parameter, snake_names: dict[str, str]) -> str:
    name, (its_type, default) = parameter.snake_name, _type_and_default(parameter)
    description = re.sub(r"`(\w+)`", lambda m: snake_names.get(m[1], m[1]), parameter.description)
    arguments = {"description": _string(plain(description)), "type": its_type, "default": default}
    if default != "null":
        arguments["nullable"] = "false"  # so that a null gives the default
    checks = dict(_checks(parameter)) | dict(parameter.special.terraform_checks)
    validations = (
        _aligned({"condition": condition, "error_message": _string(f"{name} {message}.")}, 4)
        for condition, message in checks.items()
    )
    blocks = "".join(f"\n  validation {{\n{each}  }}\n" for each in validations)
    return f'variable "{name}" {{\n{_aligned(arguments, 2)}{blocks}}}\n'


def _type_and_default(parameter: Parameter) -> tuple[str, str]:
    default = parameter.default
    if parameter.kind.is_list:
        return "list(string)", f"[{', '.join(_string(e) for e in default.split(',') if e)}]"
    if parameter.is_flag or parameter.is_number:
        return "bool" if parameter.is_flag else "number", default or "null"
    return "string", _string(default)


def _checks(parameter: Parameter) -> Iterator[tuple[str, str]]:
    """Each condition that the kind gives, with what its message says after the variable's name."""
    kind, it, takes = parameter.kind, f"var.{parameter.snake_name}", f"takes {parameter.takes}"
    pattern = _string(parameter.whole_pattern)
    if kind.is_list:
        if kind.most_items:
            too_many = f"takes up to {kind.most_items} items. {kind.fix_for_too_many}"
            yield f"length({it}) <= {kind.most_items}", too_many.rstrip(". ")
        if kind.pattern:
            yield f"alltrue([for each in {it} : can(regex({pattern}, each))])", takes
    elif parameter.is_number:
        if kind.limits:
            allowed = f"{it} >= {kind.limits[0]} && {it} <= {kind.limits[1]} && floor({it}) == {it}"
        else:
            allowed = f"contains([{', '.join(kind.choices)}], {it})"
        if parameter.default:
            yield allowed, takes
        else:  # `||` would go on to compare the null, and fail
            yield f"{it} == null ? true : {allowed}", f"{takes}, or null"
    elif kind.choices and not parameter.is_flag:
        words = [*kind.choices] if parameter.default else ["", *kind.choices]
        yield f"contains([{', '.join(map(_string, words))}], {it})", takes
    elif kind.pattern:
        yield f"can(regex({pattern}, {it}))", takes


def _value(parameter: Parameter) -> str:
    it = f"var.{parameter.snake_name}"
    return parameter.special.terraform_value or (
        f'join(",", {it})' if parameter.kind.is_list else it
    )


def _aligned(arguments: dict[str, str], indent: int) -> str:
    width = max(map(len, arguments))
    return "".join(f"{' ' * indent}{key:{width}} = {value}\n" for key, value in arguments.items())


def _string(text: str) -> str:
    """In HCL, ${ and %{ would begin a template."""
    return json.dumps(text).replace("${", "$${").replace("%{", "%%{")
