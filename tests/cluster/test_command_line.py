"""The `drainer` command, run as a person or a script runs it."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from sandbox.api import path
from sandbox.authenticator import OPERATOR_KEY
from sandbox.processes import free_port, until

SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}


class Command:
    def __init__(self, scene):
        self.environment = scene.box.environment(OPERATOR_KEY)
        self.environment["KUBECONFIG"] = str(scene.box.plane.kubeconfig("operator"))

    def start(self, *words, stream=subprocess.PIPE, stdin=subprocess.DEVNULL, **environment):
        command = [Path(sys.executable).parent / "drainer", *map(str, words)]
        environment = {**self.environment, **environment}
        return subprocess.Popen(
            command,
            env=environment,
            text=True,
            stdin=stdin,
            stdout=stream,
            stderr=stream,
            # A suite that a shell runs in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def __call__(self, *words, code=0):
        process = self.start(*words)
        out, err = process.communicate(timeout=120)
        assert process.returncode == code, out + err
        assert "Traceback" not in err
        return out or err

    def json(self, *words, code=0):
        return json.loads(self(*words, "-o", "json", code=code))

    def in_terminal(self, *words, typed=b"", **environment):
        ours, theirs = pty.openpty()
        process = self.start(
            *words, stream=theirs, stdin=theirs, TERM="xterm", COLUMNS="200", **environment
        )
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        return process.wait(), shown.decode()


@pytest.fixture
def drainer(scene):
    return Command(scene)


def test_plan_explains_every_pod_and_changes_nothing(scene, host, drainer):
    scene.apps.deployment("web", 2)
    scene.apps.budget("web", maxUnavailable=1)
    scene.apps.blocked_pod("db", host.node)
    scene.apps.pod("done", host.node, state="Succeeded")

    pods = drainer.json("plan", host.node)["pods"]

    assert [(p["action"], p["reason"], p["blocked_for_good"]) for p in pods] == [
        ("wait", "budget_impossible", True),
        ("skip", "finished", False),
        ("evict", "evictable", False),
        ("wait", "budget", False),
    ]
    assert pods[3]["budget"] == f"{scene.apps.namespace}/web"
    lines = drainer("plan", host.node).splitlines()
    assert lines[2] == f"{scene.apps.namespace}/done\tskip\tits phase is Succeeded"
    assert {call.verb for call in scene.audit.calls(user="operator")} == {"get", "list"}


def test_a_target_is_a_name_an_ip_or_an_id_and_needs_aws_only_as_a_last_resort(scene, drainer):
    named, unclaimed = scene.host("named"), scene.host("unclaimed", provider_id="")
    assert drainer.json("plan", unclaimed.id)["node"] == "unclaimed"
    assert drainer.json("--cluster", "sandbox", "plan", "named")["node"] == "named"

    del drainer.environment["AWS_ACCESS_KEY_ID"], drainer.environment["AWS_SECRET_ACCESS_KEY"]

    for target in (named.node, named.ip, named.id):
        assert drainer.json("plan", target, "--context", "sandbox")["node"] == "named"
    assert "Name the node instead" in drainer("plan", unclaimed.id, code=1)


def test_plan_all_fails_only_for_what_blocks_for_good(scene, host, drainer):
    scene.apps.deployment("web", 2)
    scene.apps.budget("web", maxUnavailable=1)
    assert drainer.json("plan", "--all")["pods"] == []

    scene.apps.blocked_pod("db", scene.host().node)
    scene.apps.budget("web", "again", maxUnavailable=1)

    found = sorted(pod["reason"] for pod in drainer.json("plan", "--all", code=1)["pods"])
    assert found == ["budget_impossible", "budget_overlap", "budget_overlap"]


def test_drain_takes_kubectls_flags(scene, host, drainer):
    scene.apps.pod("scratch", host.node, **SCRATCH)
    scene.apps.pod("csi", host.node, annotations={"node-drainer/policy": "evict"})
    flags = [
        "--ignore-daemonsets",
        "--delete-emptydir-data=true",
        "--force",
        "--pod-selector=app!=csi",
    ]
    assert "1 to evict" in drainer("drain", host.node, *flags, "--dry-run=client")
    assert not scene.is_cordoned(host.node)

    shown = drainer(
        "drain", host.node, *flags, "--grace-period", 7, "--timeout=5m", "--dry-run=none"
    )

    [eviction] = scene.audit.calls("create", "pods/eviction", user="operator")
    assert (eviction.name, eviction.body["deleteOptions"]["gracePeriodSeconds"]) == ("scratch", 7)
    assert f"{scene.apps.namespace}/scratch: gone" in shown
    assert "\x1b" not in shown
    scene.sweep()  # a person's cordon is not the function's to remove
    assert (scene.is_cordoned(host.node), scene.is_excluded(host.node)) == (True, False)


def test_drain_asks_before_losing_data_or_ownerless_pods(scene, host, drainer):
    scene.apps.pod("scratch", host.node, **SCRATCH)
    assert "Pass --delete-emptydir-data and --force" in drainer("drain", host.node, code=1)
    assert "Pass --force to" in drainer("drain", host.node, "--delete-emptydir-data", code=1)
    code, shown = drainer.in_terminal("drain", host.node, typed=b"n\n")
    assert (code, "Go on?" in shown, scene.is_cordoned(host.node)) == (1, True, False)

    code, shown = drainer.in_terminal("drain", host.node, typed=b"y\n")

    assert (code, "drained after" in shown, scene.apps.names_on(host.node)) == (0, True, [])


def test_a_manual_timeout_only_stops_the_waiting(scene, host, drainer):
    scene.apps.blocked_pod("db", host.node)
    scene.apps.pod("slow", host.node, stop=600)

    result = drainer.json("drain", host.node, "--force", "--timeout", "2s", code=1)

    assert (result["outcome"], result["remaining_count"]) == ("timed_out", 2)
    assert scene.apps.get("pods", "slow")["metadata"]["deletionGracePeriodSeconds"] == 30


def test_ctrl_c_is_safe_and_a_second_run_resumes(scene, host, drainer):
    scene.apps.blocked_pod("db", host.node)
    process = drainer.start("drain", host.node, "--force")
    until(lambda: scene.waiting_message(host.node))
    process.send_signal(signal.SIGINT)
    _, err = process.communicate()
    assert (process.returncode, err.count("\n"), "Run the same command to resume" in err) == (
        1,
        1,
        True,
    )
    assert drainer.json("status")["drains"] == []

    scene.apps.unblock("db")

    assert drainer.json("drain", host.node, "--force")["outcome"] == "drained"
    assert len(scene.events(host.node)) == 3


def test_a_manual_drain_does_not_take_the_verdict_from_a_hooks(scene, host, drainer):
    scene.apps.blocked_pod("db", host.node)
    reply = scene.step(scene.terminate(host)[0])
    assert drainer.json("drain", host.node, "--pod-selector=app=other")["outcome"] == "drained"
    scene.apps.unblock("db")

    scene.step(reply, 60)

    assert [(v["source"], v["outcome"]) for v in scene.verdicts()] == [("hook", "drained")]


def test_status_shows_time_left_blockers_and_outcomes_of_nodes_that_have_gone(scene, host, drainer):
    assert "No drain is under way" in drainer("status")
    gone = scene.host()
    scene.invoke(scene.spot(gone))
    scene.api.call("DELETE", path("nodes", name=gone.node))
    scene.apps.blocked_pod("db", host.node)
    scene.step(scene.terminate(host, age=600)[0])

    status = drainer.json("status")

    [drain], [recent] = status["drains"], status["recent"]
    assert (drain["node"], drain["sources"], 2900 < drain["seconds_left"] <= 3000) == (
        host.node,
        ["hook"],
        True,
    )
    assert "/db (budget_impossible)" in drain["blockers"]
    assert (recent["node"], recent["outcome"]) == (gone.node, "drained")
    assert f"{host.node}\thook\t4" in drainer("status")


def test_a_terminal_gets_colour_unless_told_not_and_never_the_clusters_escapes(
    scene, host, drainer
):
    scene.apps.pod("web", host.node, annotations={"node-drainer/policy": "[bold]\x1b]0;owned\x07"})

    coloured = drainer.in_terminal("plan", host.node)[1]
    without = drainer.in_terminal("plan", host.node, NO_COLOR="1")[1]

    assert ("\x1b[32m" in coloured, "\x1b]" in coloured) == (True, False)
    assert ("\x1b" in without, "[bold]" in without) == (False, True)


def test_check_passes_on_a_sound_stack_and_gives_each_failure_its_fix(scene, host, drainer):
    scene.box.create_stack()
    scene.settings["WAIT_FOR_TARGET_GROUPS"] = "true"
    assert "0 failed" in drainer("check", "--stack", "node-drainer")

    scene.add_group("hookless")
    del scene.aws.lifecycles.hooks["hookless", "node-drainer"]
    scene.settings |= {
        "ON_DEADLINE": "delete",
        "AUTO_SCALING_GROUPS": f"{scene.group},hookless,gone",
    }
    scene.hook.heartbeat_seconds, scene.hook.global_seconds = 30, 3000
    stray = scene.host(joins=False)

    failed = [
        c for c in drainer.json("check", "--stack", "node-drainer", code=1)["checks"] if not c["ok"]
    ]

    assert [c["name"] for c in failed] == [
        "permission to delete pods",
        "group gone",
        *[f"hook on {scene.group}"] * 2,
        f"nodes of {scene.group}",
        "hook on hookless",
    ]
    assert all(check["fix"] for check in failed)
    assert ("k8s/rbac-delete.yaml" in failed[0]["fix"], stray.id in failed[4]["detail"]) == (
        True,
        True,
    )


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"CLUSTER_NAME": "another"}, "Check the cluster's name"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "EKS access entry"),
        ({"POD_SELECTOR": "a=b=c"}, "POD_SELECTOR is not a label selector"),
    ],
)
def test_check_tells_why_the_function_cannot_work(scene, host, drainer, settings, told):
    scene.box.create_stack()
    scene.settings |= settings

    assert told in drainer("check", code=1)


def test_errors_are_one_line_with_the_right_exit_code(scene, host, drainer):
    plane = scene.box.plane
    unreachable = plane.kubeconfig("operator", f"https://127.0.0.1:{free_port()}")
    cases = [
        (["plan"], 2, "Give either TARGET or --all"),
        (["drain", host.node, "--timeout", "soon"], 2, "such as 90s or 5m"),
        (["drain", host.node, "--pod-selector", "a in b"], 2, "--pod-selector is not"),
        (["plan", "nowhere"], 1, "kubectl get nodes"),
        (["status", "--kubeconfig", "missing"], 1, "no kubeconfig at missing"),
        (["status", "--context", "other"], 1, "with name other"),
        (["status", "--kubeconfig", unreachable], 1, "cannot reach Kubernetes"),
        (["status", "--kubeconfig", plane.kubeconfig("nobody")], 1, "Grant the permission"),
        (["check", "--stack", "other"], 1, "Check --stack"),
        (["check", "--profile", "other"], 1, "profile (other)"),
    ]
    for words, code, told in cases:
        [line] = drainer(*words, code=code).splitlines()
        assert told in line
