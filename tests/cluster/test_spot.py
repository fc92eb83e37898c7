"""Spot warnings, rebalance recommendations, and notices that overlap."""

from itertools import permutations

import pytest

from sandbox.api import path
from sandbox.processes import until
from sandbox.scene import timestamp
from tests.cluster.keeping import reasons, settled

SLOW = {"terminationGracePeriodSeconds": 7200}


def graces(scene):
    accepted = [call for call in scene.audit.evictions() if call.status == 201]
    return {call.name: call.body["deleteOptions"].get("gracePeriodSeconds") for call in accepted}


def test_a_warning_drains_at_once_and_cuts_only_grace_that_does_not_fit(scene, host):
    scene.apps.pod("slow", host.node, **SLOW)
    scene.apps.pod("quick", host.node)

    assert scene.invoke(scene.spot(host))["outcome"] == "drained"
    assert graces(scene)["quick"] is None
    assert 60 < graces(scene)["slow"] <= 115
    assert scene.aws.count("autoscaling:Complete") + scene.aws.count("autoscaling:Record") == 0


def test_a_warning_that_comes_too_late_still_evicts_with_one_second(scene, host):
    scene.apps.pod("slow", host.node, stop=600)

    assert scene.invoke(scene.spot(host, seconds_left=-10))["outcome"] == "timed_out"
    assert graces(scene) == {"slow": 1}


def test_another_groups_instance_costs_one_call(scene):
    scene.add_group("theirs")

    assert scene.invoke(scene.spot(scene.host(group="theirs")))["outcome"] == "ignored"
    assert (len(scene.aws.calls), scene.audit.calls()) == (1, [])


def test_by_default_a_budget_is_never_overridden(scene, host):
    scene.grant("rbac-delete")
    scene.apps.blocked_pod("db", host.node, **SLOW)  # so its last moment has passed already
    refused = scene.step_until(scene.spot(host), lambda _: scene.audit.evictions())
    assert scene.step(refused, 2)["outcome"] == "draining"

    reply = scene.invoke(scene.spot(host, seconds_left=3))

    assert (reply["outcome"], reply["forced"], scene.apps.names_on(host.node)) == (
        "timed_out",
        0,
        ["db"],
    )


def test_on_deadline_delete_honours_the_budget_until_the_pods_last_moment(scene, host):
    scene.grant("rbac-delete")
    scene.settings["ON_DEADLINE"] = "delete"
    scene.apps.blocked_pod("db", host.node, terminationGracePeriodSeconds=30)
    event, action = scene.terminate(host, age=3600 - 36)

    reply = scene.invoke(event)

    [deletion] = scene.audit.calls("delete", "pods")
    assert (reply["outcome"], reply["forced"], scene.metric("PodsForced")) == ("drained", 1, 1)
    assert deletion.at >= action.began_at + 5
    assert deletion.body["gracePeriodSeconds"] in (29, 30)


def test_deleting_without_its_permission_names_the_file(scene, host):
    scene.settings["ON_DEADLINE"] = "delete"
    scene.apps.blocked_pod("db", host.node)

    assert scene.invoke(scene.spot(host, seconds_left=3))["forced"] == 0
    assert "k8s/rbac-delete.yaml" in scene.log()


@pytest.mark.parametrize("drain", ["rebalance", "retained", "hibernate"])
def test_a_deadline_that_takes_no_machine_only_stops_the_waiting(scene, host, drain):
    scene.grant("rbac-delete")
    scene.settings |= {
        "ON_DEADLINE": "delete",
        "ON_REBALANCE": "drain",
        "TIMEOUT_RESULT": "ABANDON",
    }
    scene.apps.pod("slow", host.node, **SLOW)
    scene.apps.pod("batch", host.node, annotations={"node-drainer/policy": "wait"})
    scene.apps.blocked_pod("db", host.node)
    if drain == "rebalance":
        event = scene.rebalance(host, age=3597)
    elif drain == "retained":
        scene.moto_group().instance_lifecycle_policy = {
            "RetentionTriggers": {"TerminateHookAbandon": "retain"}
        }
        event, _ = scene.terminate(host, age=3597)
    else:
        event = scene.spot(host, seconds_left=3)
        event["detail"]["instance-action"] = "hibernate"

    assert scene.invoke(event)["outcome"] == "timed_out"
    assert (graces(scene), scene.audit.calls("delete")) == ({"slow": None}, [])
    assert not scene.is_excluded(host.node)


@pytest.mark.parametrize(
    ("setting", "outcome", "cordoned", "left"),
    [
        ("ignore", "ignored", False, ["web"]),
        ("cordon", "cordoned", True, ["web"]),
        ("drain", "drained", True, []),
    ],
)
def test_a_rebalance_recommendation_follows_its_setting(
    scene, host, setting, outcome, cordoned, left
):
    scene.apps.pod("web", host.node)

    assert scene.invoke(scene.rebalance(host), ON_REBALANCE=setting)["outcome"] == outcome
    scene.sweep()  # the instance is in service, but it has not come back
    assert (scene.is_cordoned(host.node), scene.apps.names_on(host.node)) == (cordoned, left)
    assert scene.is_excluded(host.node) == (setting == "drain")


@pytest.mark.parametrize("order", list(permutations(["rebalance", "spot", "hook"])), ids="-".join)
def test_in_any_order_the_earliest_deadline_wins_and_the_hook_is_completed(scene, host, order):
    scene.settings |= {"ON_REBALANCE": "drain", "HANDOFF_AFTER_SECONDS": 200}
    scene.apps.blocked_pod("db", host.node)
    hook_event, action = scene.terminate(host)
    events = {
        "rebalance": scene.rebalance(host),
        "spot": scene.spot(host),
        "hook": hook_event,
    }
    running = []
    for source in order:
        running += [scene.start(events[source]), scene.start(events[source])]
        until(
            lambda source=source: (
                source in str(scene.node(host.node)["metadata"].get("annotations"))
            )
        )

    # Only now that all have joined, the same warning tells that it was given long ago.
    running.append(scene.start(scene.spot(host, seconds_left=2)))

    assert {each.result()["outcome"] for each in running} <= {"timed_out", "ended"}
    assert action.result == "CONTINUE"
    [(_, outcome)] = {(verdict["id"], verdict["outcome"]) for verdict in scene.verdicts()}
    assert outcome == "timed_out"
    assert len(scene.events(host.node)) <= 3


def test_a_running_hook_drain_cuts_grace_once_a_warning_has_come(scene, host):
    scene.apps.blocked_pod("db", host.node, **SLOW)
    running = scene.start(scene.terminate(host)[0])
    scene.wait_for_log("Waiting for")
    scene.step(scene.spot(host))
    scene.apps.unblock("db")

    assert running.result()["outcome"] == "drained"
    assert graces(scene)["db"] <= 115


def test_a_hook_that_ends_does_not_end_a_spot_drain(scene, host):
    scene.apps.blocked_pod("db", host.node)
    event, action = scene.terminate(host)
    hook, spot = scene.step(event), scene.step(scene.spot(host))
    action.result = "ABANDON"
    assert scene.step(hook, 60)["outcome"] == "ended"
    assert (spot := scene.step(spot))["outcome"] == "draining"

    scene.apps.unblock("db")
    assert scene.step(spot, 60)["outcome"] == "drained"
    assert [verdict["outcome"] for verdict in scene.verdicts()] == ["drained"]


@pytest.mark.parametrize("earlier", ["spot", "hook", "hook that was cut off"])
def test_an_earlier_notices_deadline_never_applies_to_a_new_one(scene, host, earlier):
    scene.apps.blocked_pod("db", host.node)
    if earlier == "spot":
        assert scene.invoke(scene.spot(host, seconds_left=-5))["outcome"] == "timed_out"
    elif earlier == "hook":
        assert scene.invoke(scene.terminate(host, age=3600)[0])["outcome"] == "timed_out"
    else:
        event, action = scene.terminate(host, age=3594)
        stale = scene.step(event, 0)
        action.result = "ABANDON"
    event, action = scene.terminate(host)

    reply = settled(scene, event, "budget_impossible")

    assert reply["state"]["guard"]["deadline"] > timestamp(-3500)
    if earlier == "hook that was cut off":
        assert scene.step(stale, 60)["outcome"] == "ended"
    assert (reply["outcome"], action.result) == ("draining", None)


@pytest.mark.parametrize("sign", ["silent", "stopped"])
def test_a_dead_nodes_pods_are_evicted_but_not_waited_for(scene, host, sign):
    scene.apps.pod("web", host.node)
    scene.apps.blocked_pod("db", host.node)
    scene.attach_volume("data", host.node)
    scene.box.kubelet.dead_nodes.add(host.node)
    if sign == "silent":
        set_unknown(scene, host, seconds_ago=310)
    else:
        scene.aws.client("ec2").stop_instances(InstanceIds=[host.id])
    event, action = scene.terminate(host)

    reply = scene.invoke(event)

    assert (reply["outcome"], action.result, scene.audit.evicted()) == (
        "stuck",
        "CONTINUE",
        ["web"],
    )
    assert [pod["reason"] for pod in reply["remaining"]] == ["dead_node", "dead_node"]


def test_a_node_that_has_only_just_gone_silent_is_waited_for(scene, host):
    pod = scene.apps.pod("web", host.node, stop=600)
    set_unknown(scene, host, seconds_ago=60)
    event, action = scene.terminate(host)

    reply = scene.step(settled(scene, event, "terminating"), 2)

    assert (reply["outcome"], reasons(reply), action.result) == ("draining", ["terminating"], None)
    scene.box.kubelet.confirm_stopped(pod)
    assert scene.step(reply, 60)["outcome"] == "drained"


def set_unknown(scene, host, seconds_ago):
    ready = {"type": "Ready", "status": "Unknown", "lastTransitionTime": timestamp(seconds_ago)}
    scene.api.call(
        "PATCH", path("nodes", name=f"{host.node}/status"), {"status": {"conditions": [ready]}}
    )
