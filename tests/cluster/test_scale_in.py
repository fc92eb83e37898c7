"""A lifecycle event, from the hook to its completion."""

import time

import pytest

from sandbox.processes import until
from sandbox.scene import sample


def reasons(reply):
    return {pod["name"]: pod["reason"] for pod in reply["remaining"]}


def test_evicts_what_can_move_and_completes_the_hook(scene, host):
    apps = scene.apps
    apps.daemon_set("agent")
    done = apps.job("done", host.node, state="Succeeded")["metadata"]["name"]
    apps.job("running", host.node)
    daemon = {"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}
    apps.pod("extended", host.node, annotations=daemon)
    apps.pod("failed", host.node, state="Failed")
    apps.pod("static", host.node, annotations={"kubernetes.io/config.mirror": "hash"})
    apps.pod("crash-looping", host.node, state="Unready")
    apps.pod("scratch", host.node, stop=1.5, volumes=[{"name": "tmp", "emptyDir": {}}])
    agent = apps.pods(app="agent")[0]["metadata"]["name"]
    bystander = scene.host()
    apps.pod("elsewhere", bystander.node)
    event, action = scene.terminate(host)

    reply = scene.invoke(event)

    assert (reply["done"], reply["outcome"], reply["node"]) == (True, "drained", host.node)
    assert (reply["remaining"], reply["remaining_count"], reply["forced"]) == ([], 0, 0)
    assert apps.names_on(host.node) == sorted([agent, done, "extended", "failed", "static"])
    assert (action.result, len(action.heartbeats), reply["evicted"]) == ("CONTINUE", 1, 3)
    assert scene.is_cordoned(host.node)
    assert {c.name for c in scene.audit.writes() if c.resource == "nodes"} == {host.node}
    assert "elsewhere" in apps.names_on(bystander.node)
    assert scene.executions(host) == []
    evicted = next(r for r in scene.records() if r.get("message", "").startswith("Evicted"))
    assert (evicted["instance_id"], evicted["node"]) == (host.id, host.node)


@pytest.mark.parametrize("whose", ["hook", "group"])
def test_another_hook_or_group_is_ignored_untouched(scene, host, whose):
    scene.add_group("theirs")
    event, action = scene.terminate(host, **{whose: "theirs"})

    assert scene.invoke(event)["outcome"] == "ignored"
    assert (scene.aws.calls, scene.audit.calls(), action.result) == ([], [], None)


def test_an_action_that_is_already_over_ends_quietly(scene, host):
    event, action = scene.terminate(host)
    action.result = "ABANDON"

    assert scene.invoke(event)["outcome"] == "ended"
    assert (scene.audit.calls(), scene.verdicts()) == ([], [])


def test_an_action_that_ends_mid_drain_ends_the_work(scene, host):
    scene.apps.blocked_pod("db", host.node)
    scene.hook.heartbeat_seconds = 9
    event, action = scene.terminate(host)
    running = scene.start(event)
    scene.wait_for_log("Waiting for")
    action.result = "ABANDON"

    assert running.result()["outcome"] == "ended"
    assert scene.apps.names_on(host.node) == ["db"]
    assert [reasons(verdict) for verdict in scene.verdicts()] == [{"db": "budget_impossible"}]


def test_a_repeat_on_a_cordoned_node_finishes_the_drain(scene, host):
    scene.apps.blocked_pod("scratch", host.node, volumes=[{"name": "tmp", "emptyDir": {}}])
    event, action = scene.terminate(host)
    first = scene.start(event)
    until(lambda: scene.is_cordoned(host.node))
    first.kill()
    scene.apps.unblock("scratch")

    assert scene.invoke(event)["outcome"] == "drained"
    assert (scene.apps.names_on(host.node), action.result) == ([], "CONTINUE")


def test_the_last_view_is_a_second_after_the_cordon(scene, host):
    assert scene.invoke(scene.terminate(host)[0])["outcome"] == "drained"
    cordon, view = scene.audit.calls("patch", "nodes")[0], scene.audit.calls("list", "pods")[-1]
    assert view.at - cordon.at >= 1


def test_a_pod_that_arrives_late_is_evicted_too(scene, host):
    scene.apps.blocked_pod("db", host.node)
    running = scene.start(scene.terminate(host)[0])
    scene.wait_for_log("Waiting for")
    scene.apps.pod("late", host.node, state="Pending")
    scene.apps.unblock("db")

    assert running.result()["outcome"] == "drained"
    assert sorted(scene.audit.evicted()) == ["db", "late"]


def test_storage_operators_are_left_alone_on_a_node_named_like_an_ip(scene):
    host = scene.host("192.168.122.11")
    for app in ("csi-attacher", "csi-provisioner", "web"):
        scene.apps.pod(app, host.node)

    reply = scene.invoke(
        scene.terminate(host)[0], POD_SELECTOR="app!=csi-attacher,app!=csi-provisioner"
    )

    assert (reply["outcome"], reply["node"]) == ("drained", "192.168.122.11")
    assert scene.apps.names_on(host.node) == ["csi-attacher", "csi-provisioner"]


def test_a_stateful_pod_that_returns_elsewhere_is_left_there(scene, host):
    scene.apps.deployment("db", kind="statefulsets", spec={"serviceName": "db"})
    scene.apps.blocked_pod("holder", host.node)
    other = scene.host()
    running = scene.start(scene.terminate(host)[0])
    until(lambda: scene.apps.names_on(other.node) == ["db-0"])
    scene.apps.unblock("holder")

    assert running.result()["outcome"] == "drained"
    assert [call.name for call in scene.audit.evictions()].count("db-0") == 1
    assert scene.apps.names_on(other.node) == ["db-0"]


@pytest.mark.long
def test_a_finalizer_is_waited_for_until_60_seconds_after_its_timestamp(scene, host):
    scene.apps.pod("kept", host.node, finalizers=["example.com/keep"])
    event, action = scene.terminate(host)
    reply = scene.step_until(event, lambda r: reasons(r) == {"kept": "finalizer"})
    assert action.result is None
    reply = scene.invoke(reply, HANDOFF_AFTER_SECONDS=120)

    assert (reply["outcome"], action.result) == ("stuck", "CONTINUE")
    assert "example.com/keep" in reply["remaining"][0]["message"]
    assert scene.apps.get("pods", "kept")["metadata"]["finalizers"] == ["example.com/keep"]
    assert scene.audit.evicted() == ["kept"]


def test_an_evicted_pod_with_a_final_phase_is_waited_for_until_it_has_gone(scene, host):
    pod = scene.apps.pod("db", host.node, stop=600)
    reply = scene.step_until(scene.terminate(host)[0], lambda _: scene.audit.evicted())
    scene.box.kubelet.set_state(pod, "Failed")
    evicted = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    scene.apps.patch("pods", "db/status", status={"conditions": [evicted]})

    assert reasons(reply := scene.step(reply)) == {"db": "terminating"}
    scene.box.kubelet.confirm_stopped(pod)
    assert scene.step(reply, 60)["outcome"] == "drained"


def test_a_pinned_controllers_pods_are_evicted_five_times_across_invocations(scene, host):
    scene.apps.deployment("pinned", nodeName=host.node, stop=1)
    time.sleep(1)  # creation times are whole seconds, and only they cross invocations
    event, action = scene.terminate(host)
    reply = scene.step(event, 0)
    assert not reply["done"]

    reply = scene.step(reply, 60)

    assert (reply["outcome"], action.result) == ("stuck", "CONTINUE")
    assert list(reasons(reply).values()) == ["pinned"]
    assert len(scene.audit.evicted()) == 5


def test_many_replicas_of_one_controller_are_not_taken_for_pinned(scene, host):
    scene.apps.deployment("web", 12)
    scene.host()

    assert scene.invoke(scene.terminate(host)[0])["outcome"] == "drained"
    assert len(scene.audit.evicted()) == 12


@pytest.mark.parametrize("result", ["CONTINUE", "ABANDON"])
def test_at_the_deadline_it_stops_and_says_what_is_left(scene, host, result):
    scene.apps.deployment("web", 2)
    scene.apps.budget("web", maxUnavailable=1)  # the replacement has no node to start on
    event, action = scene.terminate(host, age=3596)

    reply = scene.invoke(event, TIMEOUT_RESULT=result)

    assert (reply["outcome"], reply["remaining_count"], action.result) == ("timed_out", 1, result)
    assert f"PodDisruptionBudget {scene.apps.namespace}/web" in reply["remaining"][0]["message"]
    assert scene.metric("TimedOut") == 1


def test_the_deadline_is_never_past_the_hooks_global_timeout(scene, host):
    scene.apps.blocked_pod("db", host.node)
    scene.hook.global_seconds = 3000

    assert scene.invoke(scene.terminate(host, age=2995)[0])["outcome"] == "timed_out"


def test_three_events_tell_a_drain_however_many_invocations_it_takes(scene, host):
    for name in ("zebra", "apple", "mango"):
        scene.apps.blocked_pod(name, host.node)
    event, _ = scene.terminate(host)
    scene.step(event)
    reply = scene.step(scene.step(event))
    message = scene.waiting_message(host.node)
    assert message.index("apple") < message.index("mango") < message.index("zebra")
    assert message in scene.kubectl("describe", "node", host.node)

    scene.apps.unblock("apple")
    reply = scene.step_until(reply, lambda _: "apple" not in scene.waiting_message(host.node))
    scene.apps.unblock("mango")
    scene.apps.unblock("zebra")
    assert scene.step(reply, 60)["outcome"] == "drained"

    told = sorted(each["reason"] for each in scene.events(host.node))
    assert told == ["DrainFinished", "DrainStarted", "DrainWaiting"]


def test_a_dry_run_reports_the_plan_and_changes_nothing(scene, host):
    scene.apps.pod("web", host.node)
    scene.apps.pod("done", host.node, state="Succeeded")
    scene.apps.blocked_pod("db", host.node)
    event, action = scene.terminate(host)

    reply = scene.invoke(event, DRY_RUN="True")

    assert (reply["done"], reply["outcome"]) == (True, "planned")
    assert reasons(reply) == {"db": "budget_impossible", "web": "evictable"}
    assert [pod["name"] for pod in reply["skipped"]] == ["done"]
    assert scene.sweep(DRY_RUN="true")["waiting"] == [host.id]
    assert (scene.audit.writes(), action.heartbeats, action.result) == ([], [], None)


def test_sam_local_drains_from_an_old_sample_with_no_action_and_no_machine(scene, host):
    scene.apps.blocked_pod("db", host.node)
    scene.settings |= {"AWS_SAM_LOCAL": "true", "AUTO_SCALING_GROUPS": ""}
    event = sample("terminate", age=1e7, EC2InstanceId=host.id)
    assert scene.invoke(event)["outcome"] == "planned"

    reply = scene.invoke(event, DRY_RUN="false", HANDOFF_AFTER_SECONDS=1)
    assert (reply["outcome"], scene.executions(host)) == ("draining", [])
    scene.apps.unblock("db")
    assert scene.invoke(reply, DRY_RUN="false")["outcome"] == "drained"


@pytest.mark.parametrize("place", ["file", "s3", "s3 with an EKS token"])
def test_a_kubeconfig_can_stand_in_for_eks(scene, host, place):
    config = scene.box.plane.kubeconfig("drainer-function")
    settings = {"CLUSTER_NAME": "", "KUBECONFIG": config}
    if place != "file":
        settings = {
            "CLUSTER_NAME": "",
            "KUBE_CONFIG_BUCKET": "configs",
            "KUBE_CONFIG_OBJECT": "a/b",
        }
        content = config.read_text()
        if "token" in place:
            content, settings["CLUSTER_NAME"] = content.replace('"token"', '"unused"'), "sandbox"
        scene.aws.client("s3").create_bucket(Bucket="configs")
        scene.aws.client("s3").put_object(Bucket="configs", Key="a/b", Body=content)
    scene.apps.pod("web", host.node)

    assert scene.invoke(scene.terminate(host)[0], **settings)["outcome"] == "drained"
    assert (scene.audit.evicted(), scene.aws.count("eks:")) == (["web"], 0)


def test_many_pods_that_arrive_late_together_are_not_taken_for_pinned(scene, host):
    scene.apps.blocked_pod("db", host.node)
    reply = scene.step(scene.terminate(host)[0])
    scene.kubectl("uncordon", host.node)
    scene.apps.deployment("web", 7, start=0.5)
    scene.apps.budget("web", maxUnavailable=1)
    scene.host()
    scene.apps.unblock("db")

    reply = scene.step_until(reply, lambda r: r["done"])

    assert (reply["outcome"], len(scene.audit.evicted())) == ("drained", 8)
