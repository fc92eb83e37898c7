"""Promise 9: no pod is left without its owner.

Replacements have no node in these tests, so pods stay detached.
"""

import json

import pytest

from sandbox import proxy
from sandbox.api import path
from sandbox.processes import until
from tests.cluster.keeping import fewest_ready, settled

EXTRAS = "node-drainer/extras"


@pytest.fixture
def before(scene, host):
    """The metadata of a pair's pods before any drain."""
    scene.grant("replace-first")
    scene.apps.deployment("web", 2)
    scene.settings["ON_REBALANCE"] = "drain"
    return described(scene)


def described(scene):
    fields = ("name", "labels", "annotations", "ownerReferences")
    return [[pod["metadata"].get(each) for each in fields] for pod in scene.apps.pods()]


def detach(scene, event):
    reply = settled(scene, event, "replacing", "replacing")
    until(lambda: len(scene.apps.pods()) == 4)
    return reply


def let_lease_lapse(scene, host):
    annotations = scene.node(host.node)["metadata"].get("annotations", {})
    extras = json.loads(annotations.get(EXTRAS, "{}"))
    for record in extras.get("records", {}).values():
        record.pop("detached_until", None)
    if extras:
        patch = {"metadata": {"annotations": {EXTRAS: json.dumps(extras)}}}
        scene.api.call("PATCH", path("nodes", name=host.node), patch)


@pytest.mark.parametrize("end", ["cancelled", "timed_out"])
def test_a_drain_whose_instance_stays_puts_its_pods_back_itself(scene, host, before, end):
    scene.apps.budget("web", maxUnavailable=0)
    reply = detach(scene, scene.rebalance(host, age=3600 - 15 if end == "timed_out" else 0))
    if end == "cancelled":
        scene.kubectl("uncordon", host.node)

    assert scene.step(reply, 60)["outcome"] == end

    until(lambda: all(pod["metadata"].get("ownerReferences") for pod in scene.apps.pods()))
    until(lambda: len(scene.apps.pods()) == 2)
    assert (scene.audit.evicted(), "node-drainer" in str(described(scene))) == ([], False)


@pytest.mark.parametrize("cause", ["killed", "came back", "state lost"])
def test_a_sweep_puts_pods_back_only_once_no_drain_answers_for_them(scene, host, before, cause):
    event, action = scene.terminate(host) if cause == "came back" else (scene.rebalance(host), None)
    detach(scene, event)
    if action:
        action.result = "CONTINUE"
        scene.set_state(host, "InService")
    elif cause == "state lost":
        scene.api.call("PATCH", path("nodes", name=host.node), {"metadata": {"annotations": None}})
    else:
        scene.step(event)  # renews the lease, however slow the machine
        scene.sweep()
        assert len(scene.audit.calls("patch", "pods")) == 2
    let_lease_lapse(scene, host)

    assert "detached pods" in str(scene.sweep(DRY_RUN=True)["failed_checks"])
    assert "detached pods" not in str(scene.sweep()["failed_checks"])

    until(lambda: described(scene) == before, "the pods to be as they were")


def test_whichever_write_kills_the_drain_the_pods_go_back(scene, host, before):
    def kill(exchange):
        scene.proxy.upstream(exchange).read()
        scene.box.function.invocations[-1].kill()
        proxy.drop(exchange)

    for survived in range(4):  # the cordon, the lease, and each pod's detachment
        scene.proxy.rules.clear()
        scene.proxy.when("PATCH ", scene.proxy.forward, times=survived)
        killer = scene.proxy.when("PATCH ", kill, times=1)
        scene.start(scene.rebalance(host), STATE_MACHINE_ARN="").finished.wait()
        assert killer.hits == 1
        scene.proxy.rules.clear()
        let_lease_lapse(scene, host)

        scene.sweep()

        until(lambda: described(scene) == before, "the pods to be as they were")
        fresh = {"metadata": {"annotations": None}, "spec": {"unschedulable": None}}
        scene.api.call("PATCH", path("nodes", name=host.node), fresh)
    assert scene.audit.calls("patch", "pods")


@pytest.mark.parametrize("change", ["rollout", "scale-down", "scale to zero", "deletion"])
def test_a_change_to_the_deployment_mid_drain_leaves_no_pod_behind(scene, host, before, change):
    reply = detach(scene, scene.terminate(host)[0])
    fewest = fewest_ready(scene)
    if change == "deletion":
        delete_deployment(scene)
    else:
        specs = {
            "rollout": {"template": {"metadata": {"labels": {"version": "2"}}}},
            "scale-down": {"replicas": 1},
            "scale to zero": {"replicas": 0},
        }
        scene.apps.patch("deployments", "web", spec=specs[change])
    if change in ("rollout", "scale-down"):
        scene.host()

    assert scene.step(reply, 60)["outcome"] == "drained"
    assert fewest() == {"web": {"rollout": 2, "scale-down": 1}.get(change, 0)}


def delete_deployment(scene):
    """As the garbage collector would go on, which the sandbox does not run."""
    scene.apps.delete("deployments", "web")
    scene.api.call("DELETE", path("replicasets", scene.apps.namespace))
    for pod in scene.apps.pods():
        if pod["metadata"].get("ownerReferences"):
            scene.apps.delete("pods", pod["metadata"]["name"])


def test_an_abandoned_pod_whose_deployment_was_deleted_is_evicted(scene, host, before):
    detach(scene, scene.rebalance(host))
    delete_deployment(scene)
    let_lease_lapse(scene, host)

    scene.sweep()

    until(lambda: scene.apps.pods() == [])


def test_kubectl_drain_alongside_leaves_the_deployment_whole(scene, host, before):
    reply = detach(scene, scene.terminate(host)[0])

    scene.kubectl("drain", host.node, "--force", user="operator")
    scene.host()

    assert scene.step(reply, 60)["outcome"] == "drained"
    scene.apps.wait_until_ready("web", 2)
    assert [bool(pod["metadata"]["ownerReferences"]) for pod in scene.apps.pods()] == [True] * 2
