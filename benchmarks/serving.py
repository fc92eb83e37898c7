"""Seconds without a ready pod."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from sandbox.processes import until
from sandbox.scene import Scene
from sandbox.stack import Sandbox
from sandbox.uptime import Uptime
from sandbox.workloads import STATEFUL

START_SECONDS, LONE_START_SECONDS, LATE_SECONDS = 5, 2, 15
SCENARIOS, KINDS = ("spare", "late", "wave"), ("pair", "stateful", "lone")


def outages(box: Sandbox) -> dict:
    """One run each: the pods' own start times set these figures."""
    return {
        scenario: {tool: _outage(box, scenario, tool) for tool in ("drainer", "surge", "kubectl")}
        for scenario in SCENARIOS
    }


def _outage(box: Sandbox, scenario: str, tool: str) -> dict:
    with closing(Scene(box)) as scene:
        hosts = [scene.host() for _ in range(3 if scenario == "wave" else 1)]
        apps = _fill(scene, copies=4 if scenario == "wave" else 1)
        new = scene.host(joins=scenario != "late")
        scene.grant("rbac-surge")
        box.function.renew(len(hosts))
        uptime = Uptime(scene.api, scene.apps)
        if scenario == "late":
            threading.Timer(LATE_SECONDS, scene.add_node, [new.node, new.id]).start()
        if tool == "kubectl":
            commands = [box.plane.kubectl_command("drain", host.node) for host in hosts]
            running = [subprocess.Popen(each, stdout=subprocess.DEVNULL) for each in commands]
            is_drained = {process.wait() for process in running} == {0}
        else:
            events = [scene.spot(h) if len(hosts) > 1 else scene.terminate(h)[0] for h in hosts]
            surge = "all" if tool == "surge" else "false"
            running = [scene.start(event, SURGE=surge) for event in events]
            is_drained = {each.result()["outcome"] for each in running} == {"drained"}
        if not is_drained:
            raise RuntimeError(f"{tool} did not drain the nodes")
        until(lambda: scene.node(new.node))
        for app, replicas in apps.items():
            scene.apps.wait_until_ready(app, replicas)
        down = uptime.seconds_down()
        worst = {k: max(down.get(app, 0) for app in apps if app.startswith(k)) for k in KINDS}
        return {kind: round(seconds, 1) for kind, seconds in worst.items()}


def _fill(scene: Scene, copies: int) -> dict[str, int]:
    shapes = {
        "pair": (2, {"start": START_SECONDS}),
        "stateful": (3, {"start": START_SECONDS, **STATEFUL}),
        "lone": (1, {"start": LONE_START_SECONDS}),
    }
    apps = {f"{kind}-{n}": shape for kind, shape in shapes.items() for n in range(copies)}

    def add(app: str) -> None:
        scene.apps.deployment(app, apps[app][0], stop=1, **apps[app][1])

    with ThreadPoolExecutor(len(apps)) as pool:
        list(pool.map(add, apps))
    return {app: replicas for app, (replicas, _) in apps.items()}
