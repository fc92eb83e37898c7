"""No hook is created until the function can drain."""

import pytest

from sandbox import ROOT
from sandbox.api import path
from sandbox.deployment import DeploymentFailed
from sandbox.processes import free_port, until
from sandbox.scene import HOOK, sample


@pytest.fixture
def hooks(scene):
    scene.aws.lifecycles.hooks.clear()
    return scene.aws.lifecycles.hooks


def cut_off(scene):
    """Nothing listens at the cluster's endpoint. Returns a function that reconnects it."""
    reachable, url = scene.aws.endpoint, f"https://127.0.0.1:{free_port()}"
    scene.aws.endpoint = lambda: (url, reachable()[1])
    return lambda: setattr(scene.aws, "endpoint", reachable)


def test_tagged_groups_get_their_hooks_only_once_the_cluster_answers(scene, hooks):
    reconnect = cut_off(scene)

    problems = scene.deploy()
    scene.start(sample("launch", AutoScalingGroupName=scene.group)).finished.wait()
    failed = {each["name"]: each["detail"] for each in scene.sweep()["failed_checks"]}

    assert "the function cannot drain: cannot reach Kubernetes" in problems
    assert ("cannot reach Kubernetes" in failed["attaching hooks"], hooks) == (True, {})
    reconnect()
    assert scene.sweep()["attached"] == [scene.group]

    cut_off(scene)
    assert scene.deploy(HeartbeatTimeoutSeconds="900") == ""
    assert hooks[scene.group, HOOK].heartbeat_seconds == 900


def test_named_groups_fail_the_deployment_with_the_fix_until_rbac_is_applied(scene, hooks):
    def has_rbac():
        return scene.invoke({"drainer": "preflight"})["ok"]

    scene.api.call("DELETE", path("clusterrolebindings", name="node-drainer"))
    until(lambda: not has_rbac())

    with pytest.raises(DeploymentFailed, match=r"may not get nodes\. Apply k8s/rbac\.yaml"):
        scene.deploy(AutoScalingGroups=scene.group)
    scene.deploy(AutoScalingGroups=scene.group, DryRun="true")
    with pytest.raises(DeploymentFailed, match="cannot drain"):
        scene.deploy(AutoScalingGroups=scene.group)
    assert (hooks, scene.aws.stack_status) == ({}, "UPDATE_ROLLBACK_COMPLETE")

    scene.kubectl("apply", "--validate=false", "-f", ROOT / "k8s/rbac.yaml")
    until(has_rbac)
    assert scene.deploy(AutoScalingGroups=scene.group) == ""
    assert list(hooks) == [(scene.group, HOOK)]


@pytest.mark.usefixtures("few_rights")
def test_a_right_that_a_drain_can_do_without_withholds_no_hook(scene, hooks):
    assert (scene.deploy(), list(hooks)) == ("", [(scene.group, HOOK)])
