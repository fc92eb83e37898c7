"""MAX_PARALLEL_DRAINS."""

import json

import pytest

from drainer.cli.app import main
from sandbox import proxy
from sandbox.api import path
from sandbox.processes import until

EXTRAS = "node-drainer/extras"


@pytest.fixture(autouse=True)
def one_at_a_time(scene):
    scene.settings["MAX_PARALLEL_DRAINS"] = 1


def is_queued(reply):
    return [hold["reason"] for hold in reply["waiting_for"]] == ["queued"]


def join_the_queue(scene, host):
    """Every drain is queued for its first second, even when a slot is free, so this looks twice."""
    reply = scene.step(scene.step_until(scene.terminate(host)[0], is_queued), 2)
    assert is_queued(reply)
    return reply


def take_the_slot(scene):
    host = scene.host()
    scene.apps.pod("db", host.node, stop=600)
    running = scene.start(scene.terminate(host, age=100)[0], HANDOFF_AFTER_SECONDS=200)
    until(scene.audit.evicted)
    return host, running


def test_the_oldest_go_first_and_a_long_queue_sleeps_in_the_state_machine(scene):
    _, running = take_the_slot(scene)
    hosts = {age: scene.host() for age in (10, 30, 20)}
    for age, host in hosts.items():
        scene.apps.pod(f"web-{age}", host.node, stop=0.5)
    events = {age: scene.terminate(host, age) for age, host in hosts.items()}
    invocations = {age: scene.start(event) for age, (event, _) in events.items()}

    for age in (10, 20):
        reply = invocations[age].result()
        assert (is_queued(reply), reply["wait_seconds"] > 0) == (True, True)
        assert (reply["remaining"][0]["reason"], bool(events[age][1].heartbeats)) == (
            "queued",
            True,
        )
    assert all(scene.is_cordoned(host.node) for host in hosts.values())
    assert (
        "MAX_PARALLEL_DRAINS=1" in scene.waiting_message(hosts[10].node),
        scene.audit.evicted(),
    ) == (True, ["db"])

    scene.box.kubelet.confirm_stopped(scene.apps.get("pods", "db"))

    until(lambda: all(action.result for _, action in events.values()), seconds=120)
    assert running.result()["outcome"] == "drained"
    assert scene.audit.evicted() == ["db", "web-30", "web-20", "web-10"]
    assert scene.audit.evictions()[-1].at > events[20][1].completed_at - 0.5


def test_a_spot_warning_and_a_near_deadline_never_queue(scene):
    take_the_slot(scene)
    spot, late = scene.host(), scene.host()
    for host in (spot, late):
        scene.apps.pod(host.id, host.node)

    running = [scene.start(scene.spot(spot)), scene.start(scene.terminate(late, age=3100)[0])]

    assert [each.result()["outcome"] for each in running] == ["drained"] * 2


def test_a_killed_drain_loses_its_slot_when_its_lease_ends(scene):
    killed, running = take_the_slot(scene)
    running.kill()
    scene.apps.pod("web", (host := scene.host()).node)
    reply = join_the_queue(scene, host)
    extras = json.loads(scene.node(killed.node)["metadata"]["annotations"][EXTRAS])
    [record] = extras["records"].values()
    record["slot"]["lease_until"] -= 30  # its whole length
    changes = {"metadata": {"annotations": {EXTRAS: json.dumps(extras)}}}
    scene.api.call("PATCH", path("nodes", name=killed.node), changes)

    assert scene.step(reply, 60)["outcome"] == "drained"


def test_a_node_whose_only_pod_can_never_be_evicted_gives_up_its_slot(scene, host):
    scene.apps.blocked_pod("db", host.node)
    stopping = scene.apps.pod("cache", host.node, stop=600)
    blocked = scene.start(scene.terminate(host, age=100)[0], HANDOFF_AFTER_SECONDS=200)
    until(scene.audit.evicted)
    scene.apps.pod("web", (behind := scene.host()).node)
    reply = join_the_queue(scene, behind)

    scene.box.kubelet.confirm_stopped(stopping)

    assert scene.step(reply, 25)["outcome"] == "drained"
    assert (blocked.finished.is_set(), scene.apps.names_on(host.node)) == (False, ["db"])


def test_a_queued_node_that_refuses_writes_is_drained_all_the_same(scene):
    take_the_slot(scene)
    scene.apps.pod("web", (host := scene.host()).node)
    reply = join_the_queue(scene, host)
    refusal = proxy.refuse(500, "a webhook is down")
    rule = scene.proxy.when(f"PATCH /api/v1/nodes/{host.node}", refusal)
    before = scene.node(host.node)

    scene.box.kubelet.confirm_stopped(scene.apps.get("pods", "db"))

    assert scene.step(reply, 60)["outcome"] == "drained"
    assert (scene.audit.evicted(), scene.node(host.node)) == (["db", "web"], before)
    assert rule.hits > 0
    assert "the drain's state is not on the Node" in scene.log()


def test_releasing_a_queued_node_names_what_goes_down(scene):
    host = scene.host()
    scene.apps.deployment("web", 2)
    take_the_slot(scene)
    reply = join_the_queue(scene, host)
    kubeconfig = str(scene.box.plane.kubeconfig("operator"))

    assert main(["release", host.node, "--yes", "--kubeconfig", kubeconfig]) == 0

    reply = scene.step(reply, 60)
    assert (reply["outcome"], reply["workloads_down_count"]) == ("released", 1)
