"""Nothing that one scene leaves behind reaches the next."""

import threading
from contextlib import closing

import pytest

from sandbox.api import Refused, path
from sandbox.processes import until
from sandbox.scene import Scene

ADMISSION = "/apis/admissionregistration.k8s.io/v1/validatingadmission"


def test_an_execution_that_has_only_just_started_is_stopped_and_invokes_nothing_later(box):
    with closing(Scene(box)) as scene:
        host = scene.host()
        scene.apps.blocked_pod("db", host.node)
        scene.invoke(scene.terminate(host)[0], HANDOFF_AFTER_SECONDS=0)

        box.halt()

        assert [each["status"] == "RUNNING" for each in scene.executions(host)] == [False]
        count = len(box.function.invocations)
        assert box.start({"drainer": "check"}).error
        assert [each.finished.is_set() for each in box.function.invocations] == [True] * count
    with closing(Scene(box)):
        assert (box.executions(), box.function.invocations, box.aws.calls) == ([], [], [])
        with pytest.raises(RuntimeError, match="the scene is over"):
            scene.sweep()


def test_an_execution_whose_start_was_on_its_way_is_stopped_too(box):
    with closing(Scene(box)) as scene:
        host, arrived = scene.host(), threading.Event()
        scene.apps.blocked_pod("db", host.node)

        def hold_until_the_caller_is_dead():
            arrived.set()
            box.function.invocations[0].finished.wait()

        scene.aws.fail("states:StartExecution", None, 1).before = hold_until_the_caller_is_dead
        scene.start(scene.terminate(host)[0], HANDOFF_AFTER_SECONDS=0)
        assert arrived.wait(60)

        box.halt()

        assert {each["status"] == "RUNNING" for each in scene.executions(host)} == {False}


def test_the_account_and_the_cluster_are_put_back(box):
    api, aws, kubectl = box.plane.api, box.aws.client, box.plane.kubectl
    kinds = "ns,nodes,pv,pvc,pods,deploy,rs,clusterroles,clusterrolebindings,rolebindings,cm,sc"
    listing = ("get", kinds, "-A", "-o", "custom-columns=:.kind,:.metadata.name,:.rules")
    before = kubectl(*listing)
    with closing(Scene(box, "shop")) as scene:
        host = scene.host()
        scene.apps.deployment("web", 2, finalizers=["sandbox/stay"])
        scene.apps.bound_claim("data")
        scene.grant("rbac-delete")
        kubectl("create", "rolebinding", "x", "--clusterrole=view", "--group=a", "-n", "default")
        api.call("DELETE", path("clusterrolebindings", name="node-drainer"))
        kubectl("patch", "clusterrole", "node-drainer", "-p", '{"rules": []}')
        refuse_writes_to_nodes(api, host.node)
        aws("sns").create_topic(Name="verdicts")
        aws("sqs").create_queue(QueueName="verdicts")
        aws("s3").create_bucket(Bucket="configs")
        aws("elbv2").create_target_group(Name="web", TargetType="lambda")
        scene.aws.fail("ec2:")

    assert kubectl(*listing) == before
    assert aws("sns").list_topics()["Topics"] == aws("s3").list_buckets()["Buckets"] == []
    assert "QueueUrls" not in aws("sqs").list_queues()
    assert aws("elbv2").describe_target_groups()["TargetGroups"] == []
    assert aws("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"] == []
    assert (box.aws.lifecycles.hooks, box.aws.faults) == ({}, [])
    with closing(Scene(box, "shop")) as scene:
        assert scene.invoke(scene.terminate(scene.host())[0])["outcome"] == "drained"


def refuse_writes_to_nodes(api, node):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "operations": ["*"]}
    specs = {
        "policies": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "false"}],
        },
        "policybindings": {"policyName": "no", "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        api.call("POST", ADMISSION + kind, {"metadata": {"name": "no"}, "spec": spec})

    def is_refused():
        try:
            api.call("DELETE", path("nodes", name=node), dryRun="All")
        except Refused:
            return True
        return False

    until(is_refused)
