"""A stack is updated mid-drain: what was stored before is read, or left as it is."""

import json
import time

import pytest

from sandbox import ROOT
from sandbox.api import path
from sandbox.processes import until
from sandbox.scene import timestamp

STORED = ROOT / "tests/stored"
MARKS = "node-drainer/marks"


def moved(part, seconds):
    """A sample, with its times brought to the present."""
    if isinstance(part, dict):
        return {name: moved(value, seconds) for name, value in part.items()}
    if isinstance(part, list):
        return [moved(each, seconds) for each in part]
    return part + seconds if isinstance(part, float) else part


def annotate(scene, host, marks):
    meta = {"annotations": {MARKS: marks}, "labels": {"node-drainer/marked": "true"}}
    scene.api.call("PATCH", path("nodes", name=host.node), {"metadata": meta})


def test_a_drain_that_the_first_release_began_is_finished(scene, host):
    scene.apps.deployment("web", 2)
    scene.host()
    _, action = scene.terminate(host)
    names = {
        "i-0123456789abcdef0": host.id,
        '"workers"': f'"{scene.group}"',
        "9b2f6e14-0c7a-4d53-8e91-5a3c7f20d6b8": action.token,
        "ip-10-0-1-23.ec2.internal": host.node,
        "7c0e4b1a-93d2-4f6e-b8a5-1d2c3e4f5a6b": scene.node(host.node)["metadata"]["uid"],
        "2026-01-15T09:31:55Z": timestamp(-100),
    }
    samples, offset = [], time.time() - 1768469415
    for name in ("reply-v1.json", "marks-v1.json"):
        text = (STORED / name).read_text()
        for old, new in names.items():
            text = text.replace(old, new)
        samples.append(moved(json.loads(text), offset))
    reply, marks = samples
    annotate(scene, host, json.dumps({**marks, "outcome": ""}))
    scene.kubectl("cordon", host.node)
    machines = scene.aws.client("stepfunctions")
    current = machines.describe_state_machine(stateMachineArn=scene.box.machine_arn)
    function = json.loads(current["definition"])["States"]["Drain"]["Parameters"]["FunctionName"]
    definition = (STORED / "release-1/drain.asl.json").read_text()
    arn = machines.create_state_machine(
        name=f"first-{host.id}",
        definition=definition.replace("${Partition}", "aws").replace("${FunctionArn}", function),
        roleArn=current["roleArn"],
    )["stateMachineArn"]

    started = machines.start_execution(stateMachineArn=arn, input=json.dumps(reply))["executionArn"]

    until(lambda: machines.describe_execution(executionArn=started)["status"] == "SUCCEEDED")
    [verdict] = scene.verdicts()
    assert (verdict["outcome"], verdict["evicted"], verdict["forced"]) == ("drained", 7 + 2, 1)
    assert (action.result, scene.apps.names_on(host.node)) == ("CONTINUE", [])
    assert verdict["id"] == f"{host.id}-{marks['drain_id']}"


@pytest.mark.parametrize(
    "marks", ['{"version": 2, "what": "later"}', '{"notices": [{"source": "eclipse"}]}']
)
def test_a_node_with_a_later_releases_marks_is_drained_and_keeps_them(scene, host, marks):
    scene.apps.pod("web", host.node)
    annotate(scene, host, marks)

    assert scene.invoke(scene.terminate(host)[0])["outcome"] == "drained"
    scene.set_state(host, "InService")
    scene.sweep()

    kept = json.loads(scene.node(host.node)["metadata"]["annotations"][MARKS])
    assert kept == json.loads(marks) or {"source": "eclipse"} in kept["notices"]
    assert (len(scene.verdicts()), len(scene.audit.calls("patch", "nodes")) <= 4) == (1, True)


@pytest.mark.parametrize(
    "damage", [{"deadline": 0}, {"deadline": -1e300}, {"attended_until": 1e11}]
)
def test_impossible_marks_hide_no_instance_and_cut_no_grace(scene, host, damage):
    scene.apps.pod("web", host.node)
    now = time.time()
    notice = {"source": "hook", "id": "a", "since": now - 5, "deadline": now + 3600, "final": True}
    annotate(scene, host, json.dumps({"instance_id": host.id, "notices": [notice | damage]}))
    _, action = scene.terminate(host)

    assert len(scene.sweep()["executions"]) == 1

    until(lambda: action.result)
    assert [c.body["deleteOptions"].get("gracePeriodSeconds") for c in scene.audit.evictions()] == [
        None
    ]


def test_times_in_a_state_that_have_yet_to_come_hold_nothing(scene, host):
    reply = scene.step(scene.terminate(host)[0], 0)
    reply["state"]["ticket"]["progress"] |= dict.fromkeys(
        ["began_at", "cordoned_at", "emptied_at"], 1e11
    )

    assert scene.step(reply, 30)["outcome"] == "drained"
