"""Workloads as people really run them: a pod is kept whenever that helps, and only then."""

from datetime import datetime

import pytest

from sandbox.api import path
from sandbox.processes import until
from sandbox.scene import timestamp
from sandbox.workloads import STATEFUL
from tests.cluster.keeping import SPREAD, add_service, fewest_ready, reasons, settled

A_DAY = 24 * 3600


@pytest.fixture(params=["keep one", "replace first"])
def held_as(request, scene):
    """Both ways of moving a pod. Gives the reason of a pod that waits for its replacement."""
    if request.param == "keep one":
        return "last_ready"
    scene.grant("replace-first")
    return "replacing"


def owned_pod(scene, name, node, kind, owner, **options):
    scene.apps.pod(name, node, **options)
    reference = {"apiVersion": "v1", "kind": kind, "name": owner, "uid": owner, "controller": True}
    scene.apps.patch("pods", name, metadata={"ownerReferences": [reference]})


def set_unready_since(scene, pod, seconds_ago):
    ready = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(seconds_ago)}
    scene.apps.patch("pods", f"{pod['metadata']['name']}/status", status={"conditions": [ready]})


def test_a_pdb_that_allows_too_much_takes_no_protection_away(scene, host, held_as):
    scene.apps.deployment("open", 2, start=1)
    scene.apps.budget("open", minAvailable=0)
    scene.apps.deployment("shared", 2, start=1, labels={"tier": "web"})
    other = scene.host()
    scene.apps.deployment("elsewhere", labels={"tier": "web"}, nodeName=other.node)
    selector = {"matchLabels": {"tier": "web"}}
    scene.apps.create(
        "poddisruptionbudgets", "tier", spec={"selector": selector, "minAvailable": 1}
    )
    fewest = fewest_ready(scene)

    reply = scene.invoke(scene.terminate(host)[0])

    floor = 2 if held_as == "replacing" else 1
    assert (reply["outcome"], reply["workloads_down"]) == ("drained", [])
    assert fewest() == {"open": floor, "shared": floor, "elsewhere": 1}


def test_a_single_replica_under_max_unavailable_waits_for_a_joining_node(scene, host):
    scene.apps.deployment("single")
    scene.apps.budget("single", maxUnavailable=1)
    scene.host(joins=False)

    settled(scene, scene.terminate(host)[0], "joining_node")

    assert scene.audit.evictions() == []


@pytest.mark.parametrize("trouble", ["Unknown", "zonal shift"])
def test_a_peer_that_says_ready_on_a_node_with_no_traffic_does_not_serve(
    scene, host, held_as, trouble
):
    other = scene.host()
    scene.apps.deployment("web", 2, **SPREAD)
    if trouble == "Unknown":
        silent = {"type": "Ready", "status": "Unknown", "lastTransitionTime": timestamp(600)}
        status = {"status": {"conditions": [silent]}}
        scene.api.call("PATCH", path("nodes", name=f"{other.node}/status"), status)
    else:
        scene.kubectl("taint", "node", other.node, "eks-arc-zonal-shift/impaired-zone:NoSchedule")
    scene.kubectl("cordon", other.node)

    reply = scene.step(scene.terminate(host)[0], 60, KEEP_SERVING_SECONDS=3)

    cordon, eviction = scene.audit.calls("patch", "nodes")[0], scene.audit.evictions()[0]
    assert (eviction.at - cordon.at > 2, reply["workloads_down_count"]) == (True, 1)


def test_a_pdb_that_counts_pods_with_no_traffic_is_not_trusted(scene, host):
    others = [scene.host(), scene.host()]
    scene.apps.deployment("web", 3, **SPREAD)
    scene.apps.budget("web", maxUnavailable=1)
    shifted = "eks-arc-zonal-shift/impaired-zone:NoSchedule"
    scene.kubectl("taint", "node", *(each.node for each in others), shifted)

    settled(scene, scene.terminate(host)[0], "last_ready")

    assert scene.audit.evictions() == []


@pytest.mark.parametrize("selects_hash", [True, False])
def test_a_preview_pod_is_no_substitute_for_a_blue_green_rollouts_active_pods(
    scene, host, selects_hash
):
    other, label = scene.host(), "rollouts-pod-template-hash"
    for name, node in (("blue-1", host), ("blue-2", host), ("green-1", other)):
        revision = name.partition("-")[0]
        options = {"app": "web", "labels": {label: revision}}
        owned_pod(scene, name, node.node, "ReplicaSet", f"web-{revision}", **options)
    add_service(scene, "active", app="web", **({label: "blue"} if selects_hash else {}))

    reply = settled(scene, scene.terminate(host)[0], *["last_ready"] * selects_hash)

    evicted = ["blue-2"] if selects_hash else ["blue-1", "blue-2"]
    assert (sorted(scene.audit.evicted()), reply["workloads_down"]) == (evicted, [])


def test_a_grace_period_that_is_cut_anyway_shares_the_time(scene, host, held_as):
    scene.apps.deployment("ingress", 2, start=1, terminationGracePeriodSeconds=300)
    scene.host()
    fewest = fewest_ready(scene)

    reply = scene.invoke(scene.spot(host))

    assert (reply["outcome"], fewest()["ingress"] > 0) == ("drained", True)


@pytest.mark.parametrize("asked_by", ["workload", "setting"])
def test_a_replacement_counts_once_it_is_available(scene, host, held_as, asked_by):
    scene.apps.deployment("web", 2, spec={"minReadySeconds": 3 * (asked_by == "workload")})
    other = scene.host()
    floor = 3 * (asked_by == "setting")

    assert scene.invoke(scene.terminate(host)[0], MIN_READY_SECONDS=floor)["outcome"] == "drained"

    ready_at = min(
        datetime.fromisoformat(each["lastTransitionTime"]).timestamp()
        for pod in scene.apps.pods(other.node)
        for each in pod["status"]["conditions"]
        if each["type"] == "Ready"
    )
    assert scene.audit.evictions()[-1].at >= ready_at + 3


def test_pods_that_run_to_completion_are_no_service(scene, host):
    for name in ("step-1", "step-2"):
        owned_pod(scene, name, host.node, "Workflow", "build", app="build", restartPolicy="Never")

    reply = scene.step(scene.terminate(host)[0], 60)

    assert (reply["outcome"], reply["workloads_down"]) == ("drained", [])


def test_a_leader_is_not_kept_for_a_standby_that_is_never_ready(scene, host, held_as):
    other = scene.host()
    scene.apps.deployment("web", 2, **SPREAD)
    set_unready_since(scene, scene.apps.pods(other.node)[0], A_DAY)

    reply = scene.step(scene.terminate(host)[0], 60)

    assert scene.audit.calls("patch", "pods") == []
    assert (reply["outcome"], reply["workloads_down_count"]) == ("drained", 1)


def test_a_service_in_front_of_two_single_replicas_keeps_one_of_them(scene, host):
    for name in ("stable", "canary"):
        scene.apps.deployment(name, labels={"tier": "web"})
    add_service(scene, "web", tier="web")

    reply = settled(scene, scene.terminate(host)[0], "last_ready")

    assert f"Service {scene.apps.namespace}/web" in reply["remaining"][0]["message"]
    assert reasons(reply := scene.step(reply)) == ["last_ready"]  # also when the other has gone
    scene.host()
    assert scene.step(reply, 60)["outcome"] == "drained"


def test_a_replacement_behind_a_scheduling_gate_is_waited_for_and_named(scene, host):
    scene.apps.deployment("web")
    scene.host()
    scene.kubectl("cordon", host.node)
    gated = {"spec": {"schedulingGates": [{"name": "example.com/quota"}]}}
    scene.apps.patch("deployments", "web", spec={"template": gated})
    until(lambda: len(scene.apps.pods()) == 2)

    reply = scene.step_until(scene.terminate(host)[0], lambda r: "scheduling gates" in str(r))

    assert reasons(reply) == ["last_ready"]
    scene.grant("replace-first")  # the old ReplicaSet's pods have no gate
    reply = scene.step_until(reply, lambda reply: reply["done"])
    assert (reply["outcome"], reply["workloads_down"]) == ("drained", [])


@pytest.mark.parametrize("rights", ["all", "few"])
def test_a_stateful_set_with_no_pdb_moves_one_member_at_a_time(scene, host, rights, request):
    if rights == "few":
        request.getfixturevalue("few_rights")
    scene.apps.deployment("db", 3, start=0.5, **STATEFUL)
    scene.host()
    fewest = fewest_ready(scene)

    assert scene.invoke(scene.terminate(host)[0])["outcome"] == "drained"
    assert (fewest(), scene.audit.evicted()) == ({"db": 2}, ["db-2", "db-1", "db-0"])


@pytest.mark.parametrize("but", ["nothing", "another group wants nodes", "another node fits"])
def test_a_pdb_is_given_up_on_when_the_last_groups_are_deleted(scene, host, but):
    scene.apps.deployment("dns", 2)
    scene.apps.budget("dns", maxUnavailable=1)
    scene.add_group("more")
    scene.settings |= {"AUTO_SCALING_GROUPS": f"{scene.group},more", "KEEP_SERVING_SECONDS": 2}
    if but == "another group wants nodes":
        scene.moto_group("more").desired_capacity = 1
    if but == "another node fits":
        scene.box.kubelet.dead_nodes.add(scene.add_node("fargate"))  # its pods never start
    event, action = scene.terminate(host)
    if but != "nothing":  # the drain could only give up once the PDB's one slot is spent
        event = scene.step_until(event, lambda _: len(scene.apps.pods(host.node)) == 1)

    reply = scene.step(event, 60 if but == "nothing" else 5)

    expected = ("stuck", "CONTINUE", 1) if but == "nothing" else ("draining", None, 0)
    assert (reply["outcome"], action.result, reply["workloads_down_count"]) == expected
