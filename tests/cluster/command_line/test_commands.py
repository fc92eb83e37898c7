"""`extend`, `release` and `cancel`, and the drains that obey them."""

import json
import time
from datetime import datetime
from functools import partial

import pytest

from sandbox.authenticator import FUNCTION_USER
from sandbox.processes import until
from sandbox.template import MACHINE


@pytest.fixture
def stuck(scene, host):
    scene.apps.blocked_pod("db", host.node)
    return host


def guard(reply):
    return datetime.fromisoformat(reply["state"]["guard"]["deadline"]).timestamp()


def told(scene):
    return [(verdict["source"], verdict["outcome"]) for verdict in scene.verdicts()]


def test_extend_moves_the_deadline_and_the_guard_and_adds_up(scene, stuck, drainer):
    first = scene.step(scene.terminate(stuck)[0])

    drainer("extend", stuck.node, "--by", "30m")
    result = drainer.json("extend", f"node/{stuck.node}", "--by", "10m")

    assert (result["by"], result["limited_by"]) == ("operator", None)
    assert guard(scene.step(first)) == guard(first) + 2400
    [drain] = drainer.json("status")["drains"]
    assert drain["seconds_left"] > 5900
    assert [(order["order"], order["by"]) for order in drain["orders"]] == [("extend", "operator")]


def test_a_running_drain_hands_the_state_machine_its_new_guard_at_once(scene, stuck, drainer):
    first = scene.step(scene.terminate(stuck)[0])
    invocation = scene.start(first, HANDOFF_AFTER_SECONDS=250)

    drainer("extend", stuck.node, "--by", "1h")

    assert invocation.finished.wait(60)
    assert guard(invocation.result()) == guard(first) + 3600


def test_an_extended_drain_outlives_its_first_deadline_though_the_function_then_fails(
    scene, stuck, drainer
):
    scene.settings |= {"DRAIN_TIMEOUT_SECONDS": 15, "HANDOFF_AFTER_SECONDS": 1}
    event, action = scene.terminate(stuck)
    first = scene.invoke(event)

    drainer("extend", stuck.node, "--by", "10m")

    invocations = scene.box.function.invocations
    until(lambda: any(guard(each.reply) > guard(first) for each in invocations if each.reply))
    scene.settings["POD_SELECTOR"] = "a=b=c"
    until(lambda: time.time() > guard(first))
    beats = partial(scene.aws.count, "autoscaling:RecordLifecycleActionHeartbeat", MACHINE)
    before = beats()
    until(lambda: action.completed_by or beats() > before + 1)
    assert action.completed_by is None


def test_extend_stops_at_the_hooks_global_timeout_and_says_so(scene, stuck, drainer):
    scene.hook.global_seconds = 4000
    first = scene.step(scene.terminate(stuck)[0])

    assert "cannot move past the hook's global timeout" in drainer("extend", stuck.node, "--by=1h")

    assert 390 < guard(scene.step(first)) - guard(first) <= 400
    assert "global timeout" in drainer("extend", stuck.node, "--by=1h", code=1)


def test_extend_cannot_move_a_spot_reclaim(scene, stuck, drainer):
    hook = scene.step(scene.terminate(stuck)[0])
    spot = scene.step(scene.spot(stuck))

    assert "the spot reclaim" in drainer("extend", stuck.node, "--by", "1h", code=1)

    assert guard(scene.step(hook)) == guard(spot)


def hold_ends(drainer):
    drains = drainer.json("status")["drains"]
    ends = drains and drains[0]["first_hold_ends"]
    return ends and datetime.fromisoformat(ends).timestamp()


def test_status_shows_when_a_hold_ends_and_extend_moves_that(scene, host, drainer):
    scene.apps.deployment("web", 2)
    scene.settings |= {"KEEP_SERVING_SECONDS": 15, "ON_REBALANCE": "drain"}
    reply = scene.step(scene.rebalance(host))
    ends = until(partial(hold_ends, drainer))

    [held] = drainer.json("extend", host.node, "--by", "30m")["held"]

    assert datetime.fromisoformat(held["held_until"]).timestamp() == ends + 1800
    shown = drainer.in_terminal("status", NO_COLOR="1")[1]
    assert ("FIRST HOLD ENDS" in shown, held["held_until"] in shown) == (True, True)
    scene.step_until(reply, lambda _: time.time() > ends + 1)
    second = scene.step(scene.terminate(host)[0])
    assert [pod["reason"] for pod in second["remaining"]] == ["last_ready"]
    assert hold_ends(drainer) == ends + 1800


def test_extend_keeps_a_pod_longer_on_spot_but_leaves_it_its_grace_period(scene, host, drainer):
    scene.apps.deployment("web", 2)
    scene.step(scene.spot(host), KEEP_SERVING_SECONDS=40)

    shown = drainer("extend", host.node, "--by", "1h")

    assert "kept longer, but the deadline cannot move past the spot reclaim" in shown
    [drain] = drainer.json("status")["drains"]
    assert drain["seconds_left"] + time.time() - hold_ends(drainer) > 30
    assert drain["first_hold_ends"] in shown
    assert "no pod can be kept longer" in drainer("extend", host.node, "--by", "1h", code=1)


def test_extend_moves_the_hold_of_a_manual_drain_that_has_no_deadline(scene, host, drainer):
    scene.apps.deployment("web", 2)
    process = drainer.start("drain", host.node, "--keep-serving")
    ends = until(partial(hold_ends, drainer))

    result = drainer.json("extend", host.node, "--by", "1h")

    assert (result["deadline"], hold_ends(drainer)) == (None, ends + 3600)
    held_until = result["held"][0]["held_until"]
    assert any(held_until in line for line in process.stdout)


def test_a_sweep_obeys_an_extension(scene, stuck, drainer):
    first = scene.step(scene.terminate(stuck)[0])
    drainer("extend", stuck.node, "--by", "1h")

    scene.sweep()

    [execution] = scene.executions(stuck)
    arn = execution["executionArn"]
    started = scene.aws.client("stepfunctions").describe_execution(executionArn=arn)
    assert guard(json.loads(started["input"])) == guard(first) + 3600


def test_release_shows_the_loss_asks_and_a_running_drain_obeys(scene, stuck, drainer):
    event, action = scene.terminate(stuck)
    invocation = scene.start(event, TIMEOUT_RESULT="ABANDON", HANDOFF_AFTER_SECONDS=250)
    until(lambda: scene.waiting_message(stuck.node))
    out, err = drainer.streams("release", stuck.node, code=1)
    assert (f"{scene.apps.namespace}/db\t" in out, "Pass --yes" in err) == (True, True)
    assert drainer.in_terminal("release", stuck.node, typed=b"n\n")[0] == 1
    assert action.completed_by is None

    assert drainer.in_terminal("release", stuck.node, typed=b"y\n")[0] == 0

    reply = invocation.result()
    assert (reply["outcome"], reply["remaining_count"], action.result) == (
        "released",
        1,
        "CONTINUE",
    )
    assert "release requested by operator" in reply["waiting_for"][0]["message"]
    assert (told(scene), scene.metric("Released")) == ([("hook", "released")], 1)
    assert scene.apps.names_on(stuck.node) == ["db"]
    assert "ended as released" in drainer("release", stuck.node, "--yes", code=1)


@pytest.mark.parametrize("successor", ["invocation", "sweep"])
def test_a_release_waits_on_the_node_for_whoever_comes_next(scene, stuck, drainer, successor):
    event, action = scene.terminate(stuck)
    reply = scene.step(event)

    result = drainer.json("release", stuck.node, "--yes")

    assert (result["obeyed"], [pod["name"] for pod in result["lost"]]) == (False, ["db"])
    if successor == "sweep":
        scene.sweep()
        scene.finished_executions(stuck)
    else:
        scene.step(reply, 60)
    assert (action.result, told(scene)) == ("CONTINUE", [("hook", "released")])


def test_release_names_the_workloads_that_would_go_down(scene, host, drainer):
    scene.apps.deployment("web", 2)
    scene.step(scene.terminate(host)[0])

    assert f"would go down: Deployment {scene.apps.namespace}/web" in drainer(
        "release", host.node, code=1
    )


def test_a_release_never_reaches_a_later_drain(scene, stuck, drainer):
    reply = scene.step(scene.terminate(stuck)[0])
    drainer("release", stuck.node, "--yes")
    scene.step(reply, 60)
    event, action = scene.terminate(stuck)

    assert (scene.step(event)["outcome"], action.result) == ("draining", None)


def test_cancel_ends_a_rebalance_drain_and_no_repeat_or_sweep_revives_it(scene, stuck, drainer):
    scene.settings["ON_REBALANCE"] = "drain"
    event = scene.rebalance(stuck)
    invocation = scene.start(event, HANDOFF_AFTER_SECONDS=250)
    until(lambda: scene.waiting_message(stuck.node))
    assert "drainer cancel" in drainer("release", stuck.node, "--yes", code=1)

    assert "schedulable again" in drainer("cancel", stuck.node)

    assert invocation.result()["outcome"] == "cancelled"
    scene.sweep()
    assert scene.step(event, 60)["done"]
    assert (scene.is_cordoned(stuck.node), told(scene)) == (False, [("rebalance", "cancelled")])
    assert drainer.json("status")["drains"] == []


def test_a_later_invocation_obeys_a_cancel_and_a_hook_still_drains(scene, stuck, drainer):
    scene.settings["ON_REBALANCE"] = "drain"
    reply = scene.step(scene.rebalance(stuck))
    drainer("cancel", stuck.node)
    reply = scene.step(reply, 60)

    assert (reply["outcome"], scene.is_cordoned(stuck.node)) == ("cancelled", False)

    assert scene.step(scene.terminate(stuck)[0])["outcome"] == "draining"
    assert scene.is_cordoned(stuck.node)


@pytest.mark.parametrize("notice", ["hook", "spot"])
def test_cancel_is_refused_for_an_instance_that_is_going(scene, stuck, drainer, notice):
    scene.step(scene.terminate(stuck)[0] if notice == "hook" else scene.spot(stuck))

    refusal = drainer("cancel", stuck.node, code=1)

    assert ("drainer extend" in refusal, "drainer release" in refusal) == (True, True)
    assert scene.is_cordoned(stuck.node)


def test_cancel_undoes_a_manual_drain_running_or_finished(scene, stuck, drainer):
    process = drainer.start("drain", stuck.node, "--force")
    until(lambda: scene.waiting_message(stuck.node))
    assert "no deadline" in drainer("extend", stuck.node, "--by", "1m", code=1)

    drainer("cancel", stuck.node)

    assert "cancel requested by operator" in drainer.finish(process, code=1)[0]
    assert not scene.is_cordoned(stuck.node)
    scene.apps.unblock("db")
    drainer("drain", stuck.node, "--force", "--exclude-from-load-balancers")
    assert (scene.is_cordoned(stuck.node), scene.is_excluded(stuck.node)) == (True, True)
    drainer("cancel", stuck.node)
    assert (scene.is_cordoned(stuck.node), scene.is_excluded(stuck.node)) == (False, False)


def test_cancel_leaves_a_cordon_that_is_not_ours(scene, stuck, drainer):
    scene.kubectl("cordon", stuck.node)
    assert "did not cordon it" in drainer("cancel", stuck.node, code=1)
    reply = scene.step(scene.rebalance(stuck), ON_REBALANCE="drain")

    assert "stays cordoned" in drainer("cancel", stuck.node)

    reply = scene.step(reply, 60)
    assert (reply["outcome"], scene.is_cordoned(stuck.node)) == ("cancelled", True)


@pytest.mark.parametrize("is_running", [True, False])
def test_an_uncordon_cancels_a_drain_whose_instance_stays(scene, stuck, is_running):
    scene.settings["ON_REBALANCE"] = "drain"
    reply = scene.step(scene.rebalance(stuck))
    running = scene.start(reply, HANDOFF_AFTER_SECONDS=250) if is_running else None

    scene.kubectl("uncordon", stuck.node)

    if not running:
        scene.sweep()
    reply = running.result() if running else scene.step(reply, 60)
    assert (reply["outcome"], scene.is_cordoned(stuck.node)) == ("cancelled", False)


def test_an_uncordon_of_an_instance_that_is_going_is_undone_with_an_event(scene, stuck):
    scene.start(scene.terminate(stuck)[0], HANDOFF_AFTER_SECONDS=250)
    until(lambda: scene.waiting_message(stuck.node))

    scene.kubectl("uncordon", stuck.node)

    [event] = until(
        lambda: [e for e in scene.events(stuck.node) if e["reason"] == "DrainCordonedAgain"]
    )
    assert (scene.is_cordoned(stuck.node), "drainer release" in event["message"]) == (True, True)


def test_orders_need_the_functions_rbac_and_no_aws(scene, stuck, drainer):
    scene.step(scene.terminate(stuck)[0])
    drainer.environment["KUBECONFIG"] = str(scene.box.plane.kubeconfig(FUNCTION_USER))
    del drainer.environment["AWS_ACCESS_KEY_ID"], drainer.environment["AWS_SECRET_ACCESS_KEY"]

    assert drainer.json("extend", stuck.id, "--by", "1m")["by"] == FUNCTION_USER


def test_an_order_for_a_node_with_no_drain_changes_nothing(scene, host, drainer):
    for words in (["extend", "--by", "1m"], ["release", "--yes"], ["cancel"]):
        assert "no drain of" in drainer(*words, host.node, code=1)

    assert scene.audit.calls("patch", user="operator") == []
