"""template.yaml, and that it, the code, k8s/ and the docs stay in step."""

import json
import re
from dataclasses import replace

import pytest
import yaml
from moto.events.models import EventPattern

from drainer.function.reporting import OUTCOME_METRICS
from drainer.kube.permissions import GRANTED_BY, Permission
from drainer.model.verdicts import Outcome, Reason
from drainer.settings import Settings, read_settings
from drainer.sweep import checks
from sandbox import ROOT
from sandbox.template import Template, source

VARIABLES = Template().properties("Function")["Environment"]["Variables"]
NO_PARAMETER = {"KUBECONFIG", "STATE_MACHINE_ARN"}
RULES = {
    "terminate": ["Terminate"],
    "terminate-to-warm-pool": ["Terminate"],
    "spot": ["Spot"],
    "rebalance": ["Rebalance"],
    "back-in-service": ["BackInService"],
    "sweep": [],
    "check": [],
}


def pascal(variable):
    return variable.title().replace("_", "")


def matching_rules(event, **parameters):
    events = Template(**parameters).properties("Function")["Events"]
    return [
        name
        for name, rule in events.items()
        if "Pattern" in rule["Properties"]
        and rule["Properties"].get("State") != "DISABLED"
        and EventPattern.load(json.dumps(rule["Properties"]["Pattern"])).matches_event(event)
    ]


def test_each_sample_matches_its_own_rule_and_no_other():
    samples = {file.stem: json.loads(file.read_text()) for file in (ROOT / "events").glob("*.json")}
    assert {name: matching_rules(e, OnRebalance="drain") for name, e in samples.items()} == RULES
    assert matching_rules(samples["rebalance"]) == []
    assert matching_rules(samples["terminate"], LifecycleHookName="another") == []


def test_the_sweep_comes_more_often_than_any_hook_of_ours_times_out():
    schedule = Template().properties("Function")["Events"]["Sweep"]["Properties"]["Schedule"]
    assert schedule == f"rate({checks.SWEEP_SECONDS // 60} minutes)"
    assert source()["Parameters"]["HeartbeatTimeoutSeconds"]["MinValue"] > checks.SWEEP_SECONDS


def test_the_template_declares_exactly_the_variables_that_the_code_reads():
    asked = set()

    class Recording(dict):
        def get(self, name, default=None):
            asked.add(name)
            return default

    read_settings(Recording())
    assert asked - {"AWS_SAM_LOCAL"} == set(VARIABLES)


@pytest.mark.parametrize("variable", sorted(set(VARIABLES) - NO_PARAMETER))
def test_a_variable_has_a_parameter_whose_every_choice_the_code_takes(variable):
    assert (
        Template(**{pascal(variable): "x"}).properties("Function")["Environment"]["Variables"][
            variable
        ]
        == "x"
    )
    choices = source()["Parameters"][pascal(variable)].get("AllowedValues", [])
    assert len({read_settings({variable: each}) for each in choices if each}) == len(
        list(filter(None, choices))
    )


def test_the_templates_defaults_are_the_codes():
    assert replace(read_settings(VARIABLES), groups=(), state_machine_arn=None) == Settings()


def test_the_docs_list_every_setting_with_its_default():
    text = (ROOT / "docs/settings.md").read_text()
    rows = [
        [cell.strip(" `") for cell in line.split("|")[1:4]]
        for line in text.splitlines()
        if line.count("|") == 5
    ]
    rows = [row for row in rows if row[0] != "Parameter" and "---" not in row[0]]
    assert {row[1] for row in rows} - {""} == set(VARIABLES)
    defaults = {name: str(each["Default"]) for name, each in source()["Parameters"].items()}
    assert {row[0]: row[2] for row in rows if row[0]} == defaults


def test_the_docs_explain_every_outcome_and_reason():
    text = "".join(file.read_text() for file in (ROOT / "docs").glob("*.md"))
    assert [word for word in (*Outcome, *Reason) if f"`{word}`" not in text] == []


def test_no_partition_is_written_out():
    for name in ("template.yaml", "statemachine/drain.asl.json"):
        assert "arn:aws" not in (ROOT / name).read_text()


def test_the_optional_parts_are_optional():
    plain = Template(ClusterName="a")
    assert {action.split(":")[0] for action in plain.actions("FunctionRole")} == {
        "autoscaling",
        "cloudformation",
        "ec2",
        "eks",
        "states",
    }
    assert "VpcConfig" not in plain.properties("Function")
    assert Template(SubnetIds="a,b").properties("Function")["VpcConfig"]["SubnetIds"] == ["a", "b"]
    assert (plain.holds("MakesHooks"), plain.holds("MakesAccessEntry")) == (True, True)
    bare = Template(ClusterName="a", CreateHooks="false", CreateAccessEntry="false")
    assert (bare.holds("MakesHooks"), bare.holds("MakesAccessEntry")) == (False, False)


def test_the_dashboard_shows_exactly_the_metrics_that_are_emitted():
    code = "".join(file.read_text() for file in (ROOT / "src/drainer").rglob("*.py"))
    emitted = {*re.findall(r'(?:count|add_metric)\("(\w+)"', code), *OUTCOME_METRICS.values()}
    widgets = json.loads(Template().properties("Dashboard")["DashboardBody"])["widgets"]
    shown = {
        m[1] for w in widgets for m in w["properties"].get("metrics", ()) if m[0] == "NodeDrainer"
    }
    assert shown == emitted
    alarms = [r["Properties"] for r in source()["Resources"].values() if "Alarm" in str(r)[:40]]
    assert {a["MetricName"] for a in alarms if a["Namespace"] == "NodeDrainer"} < emitted
    assert len(alarms) == len(widgets[0]["properties"]["alarms"]) == 5


@pytest.mark.parametrize("file", sorted((ROOT / "k8s").glob("*.yaml")), ids=lambda file: file.name)
def test_check_asks_for_exactly_what_each_rbac_file_grants(file):
    granted = {
        Permission(verb, resource, group, role["metadata"].get("namespace", ""))
        for role in yaml.safe_load_all(file.read_text())
        for rule in role.get("rules", ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
    assert granted == set(GRANTED_BY[f"k8s/{file.name}"])
