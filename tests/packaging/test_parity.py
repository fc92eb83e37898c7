"""SAM and Terraform deploy the same thing."""

import json
import re
import string

import pytest
from hypothesis import Phase, find, settings
from hypothesis import strategies as st
from moto.iam.models import AWSManagedPolicy, iam_backends

from codegen.parameters import all_parameters
from sandbox import ROOT
from sandbox.template import (
    ACCOUNT,
    EVERYTHING_ON,
    FUNCTION,
    FUNCTION_NAME,
    MACHINE,
    Template,
    listed,
    source,
)
from sandbox.tofu import Tofu

PARAMETERS = source()["Parameters"]
DECLARED = {each.name: each for each in all_parameters() if each.name}
PLAIN = string.ascii_letters + string.digits + "-_.:/="
VPC_POLICY = "arn:aws:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"
# The values that must name something real, or that do more than reach the function.
CHOSEN = EVERYTHING_ON | {
    "AutoScalingGroups": "a,b",
    "GroupTags": "drain,team=shop",
    "CreateHooks": "true",
    "SubnetIds": "subnet-a,subnet-b",
    "SecurityGroupIds": "sg-a",
    "PodSelector": "tier in (web)",
}


def changed(parameter, position):
    """A value other than its default. Numbers differ by position, to show up crossed wires."""
    kind = parameter.kind
    if kind.choices:
        return [word for word in kind.choices if word != parameter.default][-1]
    if kind.limits:
        least, most = kind.limits
        numbers = [
            n for n in range(least, min(most, least + 100) + 1) if str(n) != parameter.default
        ]
        return str(numbers[position % len(numbers)])
    texts = st.from_regex(kind.pattern or ".+", fullmatch=True, alphabet=PLAIN)
    quickly = settings(database=None, derandomize=True, phases=[Phase.generate])
    text = find(texts, lambda each: each not in ("", parameter.default), settings=quickly)
    return f"{text},{text}" if kind.is_list else text


ALL_CHANGED = {
    name: CHOSEN.get(name) or changed(parameter, position)
    for position, (name, parameter) in enumerate(DECLARED.items())
}
STACKS = {
    "plain": {"ClusterName": "sandbox"},
    "changed": ALL_CHANGED,
    "hookless": {
        "KubeConfigBucket": "configs",
        "KubeConfigObject": "a",
        "AutoScalingGroups": "spot-*",
        "CreateHooks": "false",
        "OnMaintenance": "cordon",
    },
}


def snake(name):
    return re.sub("(?<=.)([A-Z])", r"_\1", name).lower()


def declared(kind):
    text = "".join(file.read_text() for file in (ROOT / "terraform").glob("*.tf"))
    return dict(re.findall(rf'^{kind} "(\w+)" {{\n(.*?)^}}', text, re.MULTILINE | re.DOTALL))


def test_they_have_the_same_settings_choices_and_outputs():
    variables = declared("variable")
    assert set(variables) - {"name", "bundle", "tags"} == set(map(snake, PARAMETERS))
    assert set(declared("output")) == set(map(snake, source()["Outputs"]))
    for name, parameter in PARAMETERS.items():
        block = variables[snake(name)]
        if re.search(r"type += bool", block):
            assert set(parameter["AllowedValues"]) - {""} == {"true", "false"}
        elif "AllowedValues" in parameter:
            choices = json.loads(re.search(r"contains\((\[.*\])", block)[1])
            assert set(choices) - {""} == set(parameter["AllowedValues"]) - {""}
        elif "MinValue" in parameter:
            assert f">= {parameter['MinValue']} " in block
            assert f"<= {parameter['MaxValue']} " in block


def test_the_stacks_that_are_compared_change_every_setting():
    given = [pair for each in STACKS.values() for pair in each.items()]
    differing = {name for name, value in given if value != str(PARAMETERS[name]["Default"])}
    assert differing == set(PARAMETERS)
    assert Template(**ALL_CHANGED).refusals() == []


@pytest.mark.long
def test_they_make_the_same_function_rules_permissions_and_alarms(scene, tmp_path, monkeypatch):
    # Only what is made is compared. test_terraform.py runs the function.
    monkeypatch.setattr(scene.aws, "invoke", lambda *_: ({"ok": True, "problems": []}, False))
    modules = {
        stack: {snake(k): v.split(",") if DECLARED[k].kind.is_list else v for k, v in given.items()}
        | {"name": stack}
        for stack, given in STACKS.items()
    }
    # moto would take seconds to load all of AWS's own policies.
    iam_backends[ACCOUNT]["aws"].managed_policies[VPC_POLICY] = AWSManagedPolicy(
        "AWSLambdaVPCAccessExecutionRole", ACCOUNT, "us-east-1", path="/service-role/"
    )
    tofu = Tofu(scene.box, tmp_path, modules)

    tofu.run("apply", "-auto-approve", "-parallelism=40")

    for stack, given in STACKS.items():
        sam, terraform = from_sam(Template(stack=stack, **given)), from_terraform(tofu, stack)
        for part in sam:
            assert terraform[part] == sam[part], f"{part} of {stack}"


def from_sam(template):
    function = template.properties("Function")
    retries = function["EventInvokeConfig"]
    alarms = [r["Properties"] for r in template.resources("AWS::CloudWatch::Alarm").values()]
    # A sweep detects a deployment by the stack's status here, and by its target under Terraform.
    variables = {k: v for k, v in template.variables().items() if v and k != "STACK_ID"}
    statements = [s for s in template.statements(FUNCTION) if "DescribeStacks" not in s["Action"]]
    return {
        "variables": variables,
        "function": [
            function[key]
            for key in ("Handler", "Runtime", "Architectures", "MemorySize", "Timeout")
        ],
        "retries": [retries["MaximumEventAgeInSeconds"], retries["MaximumRetryAttempts"]],
        "vpc": [sorted(ids) for ids in function.get("VpcConfig", {}).values()],
        "AWS's policies": template.properties(FUNCTION).get("ManagedPolicyArns", []),
        "retention": int(template.properties("LogGroup")["RetentionInDays"]),
        "access entries": len(template.resources("AWS::EKS::AccessEntry")),
        "definition": json.loads(template.definition("FUNCTION")),
        "rules": {
            snake(name).replace("_", "-"): (
                rule.get("Pattern") or rule["Schedule"],
                rule.get("RetryPolicy", {}).get("MaximumEventAgeInSeconds", 86400),
            )
            for name, rule in template.rules().items()
        },
        FUNCTION: grants(statements),
        MACHINE: grants(template.statements(MACHINE)),
        "alarms": {
            alarm["AlarmDescription"]: {
                "dimensions": [each["Name"] for each in alarm.pop("Dimensions")],
                "alarm_actions": alarm.pop("AlarmActions", []),
                **{snake(key): value for key, value in alarm.items()},
            }
            for alarm in alarms
        },
        "dashboard": graphs(template.properties("Dashboard")["DashboardBody"], FUNCTION_NAME),
    }


def from_terraform(tofu, stack):
    def each(kind):
        return tofu.resources(stack, f"aws_{kind}")

    def statements(role):
        role = f"{stack}-us-east-1-{role}"
        arns = [a["policy_arn"] for a in each("iam_role_policy_attachment") if a["role"] == role]
        policies = [p for p in each("iam_role_policy") if p["role"] == role]
        policies += [p for p in each("iam_policy") if p["arn"] in arns]
        return [s for policy in policies for s in json.loads(policy["policy"])["Statement"]]

    [function], [retries] = each("lambda_function"), each("lambda_function_event_invoke_config")
    ages = {
        t["rule"]: t["retry_policy"][0]["maximum_event_age_in_seconds"]
        for t in each("cloudwatch_event_target")
    }
    rules = each("cloudwatch_event_rule")
    [queue_policy] = json.loads(each("sqs_queue")[0]["policy"])["Statement"]
    assert (
        {rule["arn"] for rule in rules}
        == {permission["source_arn"] for permission in each("lambda_permission")}
        == set(queue_policy["Condition"]["ArnEquals"]["aws:SourceArn"])
    )
    variables = function["environment"][0]["variables"]
    targets = [f"{t['rule']}/{t['target_id']}" for t in each("cloudwatch_event_target")]
    assert variables.pop("SWEEP_TARGET") in targets
    alarm_keys = {snake(key) for key in source()["Resources"]["ForcedAlarm"]["Properties"]}
    return {
        "variables": variables,
        "function": [
            function[key]
            for key in ("handler", "runtime", "architectures", "memory_size", "timeout")
        ],
        "retries": [retries["maximum_event_age_in_seconds"], retries["maximum_retry_attempts"]],
        "vpc": [
            sorted(vpc[key])
            for vpc in function["vpc_config"]
            for key in ("subnet_ids", "security_group_ids")
        ],
        "AWS's policies": [
            a["policy_arn"]
            for a in each("iam_role_policy_attachment")
            if ":aws:policy" in a["policy_arn"]
        ],
        "retention": each("cloudwatch_log_group")[0]["retention_in_days"],
        "access entries": len(each("eks_access_entry")),
        "definition": json.loads(
            each("sfn_state_machine")[0]["definition"].replace(function["arn"], "FUNCTION")
        ),
        "rules": {
            rule["name"].removeprefix(f"{stack}-"): (
                rule["schedule_expression"] or json.loads(rule["event_pattern"]),
                ages[rule["name"]],
            )
            for rule in rules
        },
        FUNCTION: grants(s for s in statements("function") if "ListTargets" not in s["Action"]),
        MACHINE: grants(statements("machine")),
        "alarms": {
            alarm["alarm_description"]: {key: alarm[key] for key in alarm_keys}
            | {
                "dimensions": list(alarm["dimensions"]),
                "alarm_actions": alarm["alarm_actions"] or [],
            }
            for alarm in each("cloudwatch_metric_alarm")
        },
        "dashboard": graphs(each("cloudwatch_dashboard")[0]["dashboard_body"], stack),
    }


def grants(statements):
    """Each action on each resource, with its condition, however the statements group them."""
    found = set()
    for statement in statements:
        condition = statement.get("Condition", {})
        for resource in listed(statement["Resource"]):
            # The template cannot put the region in a list of ARNs, so it uses a condition.
            if condition == {"StringEquals": {"aws:RequestedRegion": "us-east-1"}}:
                here = f"arn:aws:autoscaling:us-east-1:{ACCOUNT}:"
                resource, left = re.sub(r"^arn:[^:]+:autoscaling:\*:\*:", here, resource), {}
            else:
                left = condition
            if re.match(r"<|arn:aws:(logs|sqs|lambda):", resource):
                resource = "its own"
            found |= {
                (action, resource, json.dumps(left)) for action in listed(statement["Action"])
            }
    return found


def graphs(body, function_name):
    """With what each deployment names in its own way left out."""
    body = re.sub(r"SOURCE '.*?'", "", body.replace(f'"{function_name}"', '"FUNCTION"'))
    alarms, *others = json.loads(body)["widgets"]
    return len(alarms["properties"]["alarms"]), others
