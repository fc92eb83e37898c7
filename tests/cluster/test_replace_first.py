"""A Deployment's replacements start before its pods are evicted."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.api import Api, Refused, path
from sandbox.authenticator import FUNCTION_USER
from sandbox.processes import until
from sandbox.workloads import STATEFUL
from tests.cluster.keeping import (
    SPREAD,
    add_service,
    apart,
    fewest_ready,
    reasons,
    settled,
    stall_replacements,
)

HASH, MOVED = "pod-template-hash", "node-drainer/pod-template-hash"


@pytest.fixture(autouse=True)
def granted(scene):
    scene.grant("replace-first")


def detached_apps(scene):
    patches = [c for c in scene.audit.calls("patch", "pods") if c.status == 200]
    return {c.name.split("-")[0] for c in patches if c.body["metadata"]["labels"][MOVED]}


def test_deployments_stay_at_full_strength_whatever_their_pdbs(scene, host):
    scene.apps.deployment("six", 6, start=1)
    scene.apps.budget("six", maxUnavailable=1)
    scene.apps.deployment("whole", 2, start=1)
    scene.apps.budget("whole", minAvailable="100%")
    scene.apps.deployment("single", start=1)
    scene.apps.deployment("paused", start=1)
    scene.apps.patch("deployments", "paused", spec={"paused": True})
    scene.host()
    fewest = fewest_ready(scene)

    reply = scene.invoke(scene.terminate(host)[0])

    assert (reply["outcome"], reply["evicted"], reply["workloads_down"]) == ("drained", 10, [])
    assert fewest() == {"six": 6, "whole": 2, "single": 1, "paused": 1}
    assert scene.audit.calls("patch", "pods")[-1].at < scene.audit.evictions()[0].at


@pytest.mark.parametrize("limit", ["", 1])
def test_three_nodes_at_once_and_a_second_notice_need_no_agreement(scene, limit):
    hosts = [scene.host() for _ in range(3)]
    scene.apps.deployment("web", 3, start=1)
    scene.apps.deployment("many", 6, start=1)
    scene.apps.deployment("db", 3, start=0.5, **STATEFUL)
    scene.host()
    scene.settings["MAX_PARALLEL_DRAINS"] = limit
    fewest = fewest_ready(scene)
    events = [scene.terminate(host)[0] for host in hosts]

    def finish(event):
        return scene.step_until(event, lambda reply: reply["done"])["outcome"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(finish, [*events, scene.spot(hosts[0])])) == ["drained"] * 4
    assert fewest() == {"web": 3, "many": 6, "db": 2}


def test_each_replacement_frees_one_pod_and_the_message_says_what_ails_the_next(scene):
    hosts = [scene.host(), scene.host()]
    scene.apps.deployment("web", 2, **SPREAD)
    events = [scene.terminate(host)[0] for host in hosts]
    replies = [settled(scene, event, "replacing") for event in events]
    reply = scene.step_until(replies[1], lambda r: "is Pending: 0/2 nodes" in str(r))
    assert (reasons(reply), scene.is_excluded(hosts[1].node)) == (["replacing"], False)

    scene.box.kubelet.dead_nodes.add("slow")  # so that its pods start only when told to
    scene.add_node("slow")
    scene.box.kubelet.set_state(until(lambda: scene.apps.pods("slow"))[0], "Ready")

    assert scene.step(replies[0], 60)["outcome"] == "drained"
    assert (reasons(scene.step(reply)), len(scene.audit.evicted())) == (["replacing"], 1)


def test_a_deployment_that_is_short_already_keeps_what_it_had(scene, host):
    other = scene.host()
    scene.apps.deployment("web", 4)
    scene.box.kubelet.set_state(scene.apps.pods(other.node)[0], "Unready")
    fewest = fewest_ready(scene)

    assert scene.step(scene.terminate(host)[0], 60)["outcome"] == "drained"
    assert fewest() == {"web": 3}


def test_what_must_not_run_twice_or_would_lose_its_traffic_is_not_detached(scene, host):
    no_surge = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    scene.apps.deployment("plain")
    scene.apps.deployment("recreated", spec={"strategy": {"type": "Recreate"}})
    scene.apps.deployment("exact", spec={"strategy": no_surge})
    scene.apps.deployment("stored", volumes=[scene.apps.bound_claim("data")])
    scene.apps.deployment("hurried", annotations={"node-drainer/policy": "evict"})
    for name in ("routed", "guarded"):
        scene.apps.deployment(name)
    [routed], [guarded] = (scene.apps.pods(app=name) for name in ("routed", "guarded"))
    add_service(scene, "routed", **{HASH: routed["metadata"]["labels"][HASH]})
    by_hash = {"matchLabels": {HASH: guarded["metadata"]["labels"][HASH]}}
    scene.apps.create(
        "poddisruptionbudgets", "by-hash", spec={"selector": by_hash, "minAvailable": 0}
    )
    scene.host()

    assert scene.step(scene.terminate(host)[0], 60)["outcome"] == "drained"
    assert detached_apps(scene) == {"plain"}


@pytest.mark.parametrize("why", ["dead node", "setting", "keeping is off", "no right"])
def test_nothing_is_detached_where_it_is_off(scene, host, why):
    scene.apps.deployment("web")
    if why == "dead node":
        scene.aws.client("ec2").stop_instances(InstanceIds=[host.id])
    if why == "no right":
        scene.kubectl("delete", "clusterrolebinding", "node-drainer-replace-first")
    settings = {"REPLACE_FIRST": why != "setting", "KEEP_SERVING": why != "keeping is off"}

    assert scene.step(scene.terminate(host)[0], 60, **settings)["done"]

    assert (scene.audit.calls("patch", "pods"), len(scene.audit.evicted())) == ([], 1)
    checks = scene.invoke({"drainer": "check"}, **settings)["checks"]
    advice = [each["fix"] for each in checks if "patch pods" in each["name"] and each["ok"]]
    assert ("Apply k8s/replace-first.yaml." in advice) == (why == "no right")


@pytest.mark.parametrize("obstacle", ["anti-affinity", "quota"])
def test_a_pod_that_keeps_its_own_replacement_out_is_put_back_and_evicted(scene, host, obstacle):
    scene.apps.deployment("web", **apart("web", "zone"))
    scene.apps.budget("web", maxUnavailable=1)
    other = scene.host()
    if obstacle == "quota":
        stall_replacements(scene)
    else:
        for each in (host, other):
            scene.kubectl("label", "node", each.node, "zone=a")

    reply = scene.step_until(scene.terminate(host)[0], lambda r: r["done"], seconds=5)

    patches = [c for c in scene.audit.calls("patch", "pods") if c.status == 200]
    assert (reply["outcome"], len(patches), reply["workloads_down_count"]) == ("drained", 2, 1)
    assert obstacle in scene.log()


def test_a_pod_whose_host_port_is_taken_on_every_other_node_is_put_back_and_evicted(scene, host):
    scene.host()
    ports = [{"containerPort": 80, "hostPort": 80}]
    scene.apps.deployment("web", 2, containers=[{"name": "main", "image": "web", "ports": ports}])

    reply = scene.step_until(scene.terminate(host)[0], lambda r: r["done"], seconds=40)

    patches = [c for c in scene.audit.calls("patch", "pods") if c.status == 200]
    assert (reply["outcome"], len(patches), reply["workloads_down_count"]) == ("drained", 2, 0)
    assert "evicted before they are replaced" in scene.log()
    assert "free ports" in scene.log()


def test_the_wait_ends_at_the_limit(scene, host):
    scene.apps.deployment("web", 2)

    reply = scene.step(scene.terminate(host)[0], 60, KEEP_SERVING_SECONDS=3)

    assert (reply["outcome"], reply["workloads_down_count"]) == ("drained", 1)


def test_the_policy_allows_detaching_and_putting_back_and_nothing_else(scene, host):
    plane = scene.box.plane
    api = Api(plane.url, plane.certificates.ca, plane.tokens[FUNCTION_USER])
    scene.apps.deployment("web")
    bare = scene.apps.pod("bare", host.node, labels={HASH: "a"})
    [pod] = scene.apps.pods(app="web")
    own = pod["metadata"]["labels"][HASH]
    detach, back = {HASH: None, MOVED: own}, {HASH: own, MOVED: None}

    def is_allowed(labels, target=pod, spec=None, **meta):
        patch = {"metadata": {"labels": labels, **meta}, "spec": spec or {}}
        try:
            name = target["metadata"]["name"]
            api.call("PATCH", path("pods", scene.apps.namespace, name), patch, dryRun="All")
        except Refused as error:
            if "node-drainer may" not in str(error):
                raise
            return False
        return True

    until(lambda: not is_allowed({"a": "b"}))
    assert is_allowed(detach, annotations={"node-drainer/detached": "{}"})
    refused = [
        is_allowed({HASH: None}),
        is_allowed({HASH: "other"}),
        is_allowed({HASH: None, MOVED: "other"}),
        is_allowed({HASH: None, MOVED: "a"}, bare),
        is_allowed({**detach, "app": "other"}),
        is_allowed({**detach, "app": None}),
        is_allowed(detach, annotations={"a": "b"}),
        is_allowed(detach, ownerReferences=None),
        is_allowed(detach, finalizers=["example.com/keep"]),
        is_allowed(detach, spec={"containers": [{**pod["spec"]["containers"][0], "image": "x"}]}),
        is_allowed(detach, spec={"activeDeadlineSeconds": 1}),
    ]
    scene.apps.patch("pods", pod["metadata"]["name"], metadata={"labels": detach})
    refused += [is_allowed({HASH: "other", MOVED: None}), is_allowed({MOVED: "other"})]
    assert (any(refused), is_allowed(back)) == (False, True)
