"""The template's parameters, the function's settings and the docs stay in step."""

from dataclasses import replace

import pytest

from codegen.parameters import all_parameters
from drainer.model.decisions import Outcome, Reason
from drainer.settings import Settings, read_settings
from sandbox import ROOT
from sandbox.template import Template, source

VARIABLES = Template(ClusterName="a").variables()
PARAMETER_OF = {
    each.variable: each.name for each in all_parameters() if each.variable and each.name
}
SET_BY_LAMBDA = {"AWS_SAM_LOCAL", "AWS_LAMBDA_FUNCTION_NAME"}
SET_BY_TERRAFORM = {"SWEEP_TARGET"}


def test_the_template_declares_exactly_the_variables_that_the_code_reads():
    asked = set()

    class Recording(dict):
        def get(self, name, default=None):
            asked.add(name)
            return default

    read_settings(Recording())
    assert asked - SET_BY_LAMBDA - SET_BY_TERRAFORM == set(VARIABLES)


@pytest.mark.parametrize("variable", sorted(PARAMETER_OF))
def test_a_variable_has_a_parameter_whose_every_choice_the_code_takes(variable):
    parameter = PARAMETER_OF[variable]
    assert Template(**{parameter: "x"}).variables()[variable] == "x"
    declared = source()["Parameters"][parameter]
    limits = [str(declared[key]) for key in ("MinValue", "MaxValue") if key in declared]
    choices = [each for each in declared.get("AllowedValues", limits) if each]
    assert len({read_settings({variable: each}) for each in choices}) == len(choices)


def test_the_templates_defaults_are_the_codes_but_for_what_a_stack_adds():
    added = "cluster_name group_tags attach_hooks state_machine_arn stack_name stack_id"
    unset = {name: getattr(Settings(), name) for name in added.split()}
    assert replace(read_settings(VARIABLES), **unset) == Settings()


@pytest.mark.parametrize(
    ("parameters", "names", "tags"),
    [
        ({}, "", "kubernetes.io/cluster/a,eks:cluster-name=a"),
        ({"AutoScalingGroups": "b, c"}, "b,c", ""),
        ({"GroupTags": "team=shop"}, "", "team=shop"),
        ({"AutoScalingGroups": "b", "GroupTags": "team"}, "b", "team"),
    ],
)
def test_a_stack_always_says_which_groups_are_its_own(parameters, names, tags):
    variables = Template(ClusterName="a", **parameters).variables()
    assert (variables["AUTO_SCALING_GROUPS"], variables["GROUP_TAGS"]) == (names, tags)


def test_the_docs_list_every_setting_with_its_default():
    text = (ROOT / "docs/settings.md").read_text()
    rows = [
        [cell.strip(" `") for cell in line.split("|")[1:4]]
        for line in text.splitlines()
        if line.count("|") == 5
    ]
    rows = [row for row in rows if row[0] != "Parameter" and "---" not in row[0]]
    assert {row[1] for row in rows} - {""} == set(VARIABLES) | SET_BY_TERRAFORM
    defaults = {name: str(each["Default"]) for name, each in source()["Parameters"].items()}
    assert {row[0]: row[2] for row in rows if row[0]} == defaults


def test_the_docs_explain_every_outcome_and_reason():
    text = "".join(file.read_text() for file in (ROOT / "docs").glob("*.md"))
    assert [word for word in (*Outcome, *Reason) if f"`{word}`" not in text] == []
