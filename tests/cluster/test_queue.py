"""MAX_PARALLEL_DRAINS."""

import json

import pytest

from sandbox.api import path
from sandbox.processes import until

EXTRAS = "node-drainer/extras"


@pytest.fixture(autouse=True)
def one_at_a_time(scene):
    scene.settings["MAX_PARALLEL_DRAINS"] = 1


def is_queued(reply):
    return [hold["reason"] for hold in reply["waiting_for"]] == ["queued"]


def take_the_place(scene):
    host = scene.host()
    scene.apps.blocked_pod("db", host.node)
    running = scene.start(scene.terminate(host, age=100)[0], HANDOFF_AFTER_SECONDS=200)
    until(scene.audit.evictions)
    return host, running


def test_the_oldest_go_first_and_a_long_queue_sleeps_in_the_state_machine(scene):
    _, running = take_the_place(scene)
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
    ) == (True, [])

    scene.apps.unblock("db")

    until(lambda: all(action.result for _, action in events.values()), seconds=120)
    assert running.result()["outcome"] == "drained"
    assert scene.audit.evicted() == ["db", "web-30", "web-20", "web-10"]
    assert scene.audit.evictions()[-1].at > events[20][1].completed_at - 0.5


def test_a_spot_warning_and_a_near_deadline_never_queue(scene):
    take_the_place(scene)
    spot, late = scene.host(), scene.host()
    for host in (spot, late):
        scene.apps.pod(host.id, host.node)

    running = [scene.start(scene.spot(spot)), scene.start(scene.terminate(late, age=3100)[0])]

    assert [each.result()["outcome"] for each in running] == ["drained"] * 2


def test_a_killed_drain_loses_its_place_when_its_lease_ends(scene):
    killed, running = take_the_place(scene)
    running.kill()
    scene.apps.pod("web", (host := scene.host()).node)
    assert is_queued(reply := scene.step(scene.terminate(host)[0], 2))
    extras = json.loads(scene.node(killed.node)["metadata"]["annotations"][EXTRAS])
    extras["drain"]["turn"]["lease_until"] -= 30  # its whole length
    changes = {"metadata": {"annotations": {EXTRAS: json.dumps(extras)}}}
    scene.api.call("PATCH", path("nodes", name=killed.node), changes)

    assert scene.step(reply, 60)["outcome"] == "drained"
