"""The same node drained by the function, by kubectl and by Ansible's module."""

import json
import subprocess
import time
from collections.abc import Callable

from benchmarks.measuring import drain, medians
from sandbox import tools
from sandbox.scene import Host, Scene
from sandbox.stack import Sandbox

ANSIBLE = ("ansible==12.2.0", "kubernetes==37.0.3")


def small(box: Sandbox) -> dict:
    return _compare(box, lambda scene, host: scene.apps.many_pods(10, host.node, stop=0.5), 0.5)


def full(box: Sandbox) -> dict:
    return _compare(box, lambda scene, host: scene.apps.many_pods(110, host.node, stop=1), 1)


def budget(box: Sandbox) -> dict:
    def fill(scene: Scene, _: Host) -> None:
        scene.apps.deployment("web", 6, start=1, stop=0.5)
        scene.apps.budget("web", maxUnavailable=1)
        scene.host()

    # Five replacements start in turn, and then the last pod stops.
    return _compare(box, fill, floor_seconds=5 * 1 + 0.5)


def _compare(box: Sandbox, fill: Callable[[Scene, Host], None], floor_seconds: float) -> dict:
    def measured(tool: Callable[[Scene, Host], dict]) -> dict:
        def run(scene: Scene) -> dict:
            fill(scene, host := scene.host())
            return tool(scene, host)

        return medians(box, run)

    tools_by_name = {"drainer": drain, "kubectl": kubectl, "ansible": _ansible}
    return {
        "floor": floor_seconds,
        **{name: measured(each) for name, each in tools_by_name.items()},
    }


def kubectl(scene: Scene, host: Host) -> dict:
    flags = ("--force", "--ignore-daemonsets", "--delete-emptydir-data")
    return _timed(
        scene, host, scene.box.plane.kubectl_command("drain", host.node, *flags, user="operator")
    )


def _ansible(scene: Scene, host: Host) -> dict:
    programs = tools.virtualenv("-".join(ANSIBLE).replace("==", "-"), *ANSIBLE)
    arguments = {
        "name": host.node,
        "kubeconfig": str(scene.box.plane.kubeconfig("operator")),
        "delete_options": {"force": True, "ignore_daemonsets": True, "wait_timeout": 120},
    }
    command = [programs / "ansible", "localhost", "-m", "kubernetes.core.k8s_drain"]
    return _timed(scene, host, [*command, "-a", json.dumps(arguments)])


def _timed(scene: Scene, host: Host, command: list) -> dict:
    environment = {**scene.box.environment(), "PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
    began = time.perf_counter()
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    seconds = time.perf_counter() - began
    calls = scene.audit.calls(user="operator")
    gave_up = bool(done.returncode) and any(call.status == 429 for call in calls)
    if not gave_up and (done.returncode or scene.apps.pods(host.node)):
        raise RuntimeError(f"{command[0]} did not drain the node:\n{done.stdout}{done.stderr}")
    return {"seconds": seconds, "requests": len(calls), "gave_up": gave_up}
