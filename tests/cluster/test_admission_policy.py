"""k8s/policy.yaml: all that we do is allowed, and nothing else."""

import pytest

from sandbox import tools
from sandbox.api import Api, Refused, path
from sandbox.authenticator import FUNCTION_USER
from sandbox.processes import until
from sandbox.uptime import Uptime

pytestmark = pytest.mark.skipif(tools.KUBERNETES < "1.30", reason="admission policies came in 1.30")

EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
OUT_OF_SERVICE = {
    "key": "node.kubernetes.io/out-of-service",
    "value": "nodeshutdown",
    "effect": "NoExecute",
}
THEIRS = {"key": "theirs", "effect": "PreferNoSchedule"}


@pytest.fixture
def is_allowed(scene, host):
    plane = scene.box.plane
    api = Api(plane.url, plane.certificates.ca, plane.tokens[FUNCTION_USER])
    scene.grant("rbac-surge")
    scene.grant("policy")
    scene.apps.deployment("web", start=0.5)
    targets = {
        "node": path("nodes", name=host.node),
        "deployment": path("deployments", scene.apps.namespace, "web"),
    }

    def is_allowed(target, **patch):
        try:
            api.call("PATCH", targets[target], patch, dryRun="All")
        except Refused as error:
            if "node-drainer may" not in str(error):
                raise
            return False
        return True

    until(lambda: not any(is_allowed(each, metadata={"labels": {"a": "b"}}) for each in targets))
    return is_allowed


def test_a_drain_a_surge_and_a_return_to_service_are_allowed(scene, host, is_allowed):
    scene.host()
    uptime = Uptime(scene.api, scene.apps)

    assert scene.invoke(scene.terminate(host)[0], SURGE="all")["outcome"] == "drained"
    assert (scene.is_excluded(host.node), uptime.seconds_down()) == (True, {})
    scene.set_state(host, "InService")
    assert scene.sweep()["restored"] == [host.node]
    assert is_allowed("node", spec={"taints": [OUT_OF_SERVICE]})


def test_all_else_is_refused(scene, host, is_allowed):
    labels = {"team": "shop", EXCLUDED: "by-hand"}
    theirs = {
        "metadata": {"labels": labels, "annotations": {"a": "b"}},
        "spec": {"taints": [THEIRS]},
    }
    scene.api.call("PATCH", path("nodes", name=host.node), theirs)
    image = {"containers": [{"name": "main", "image": "other"}]}
    attempts = [
        ("node", {"metadata": {"labels": {"team": "other"}}}),
        ("node", {"metadata": {"labels": {"team": None}}}),
        ("node", {"metadata": {"labels": {EXCLUDED: None}}}),
        ("node", {"metadata": {"annotations": None}}),
        ("node", {"metadata": {"finalizers": ["example.com/keep"]}}),
        ("node", {"spec": {"taints": None}}),
        ("node", {"spec": {"taints": [THEIRS, {"key": "more", "effect": "NoExecute"}]}}),
        ("node", {"spec": {"podCIDR": "10.1.0.0/24", "podCIDRs": ["10.1.0.0/24"]}}),
        ("deployment", {"spec": {"template": {"spec": image}}}),
        ("deployment", {"spec": {"template": {"spec": {"serviceAccountName": "admin"}}}}),
        ("deployment", {"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}}),
        ("deployment", {"spec": {"template": {"metadata": {"annotations": {"inject": "true"}}}}}),
        ("deployment", {"spec": {"replicas": 0}}),
        ("deployment", {"spec": {"paused": True}}),
        ("deployment", {"metadata": {"annotations": {"a": "b"}}}),
    ]

    assert [patch for target, patch in attempts if is_allowed(target, **patch)] == []
    assert is_allowed("node", spec={"unschedulable": True, "taints": [THEIRS, OUT_OF_SERVICE]})
