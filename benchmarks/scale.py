"""Many pods, many nodes, and a long wait."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.measuring import drain, medians
from sandbox.api import path
from sandbox.audit import Audit
from sandbox.scene import Scene, node_body
from sandbox.stack import Sandbox

BLOCKED_MINUTES = 10


def many_pods(box: Sandbox) -> dict:
    def measured(count: int) -> dict:
        def run(scene: Scene) -> dict:
            scene.apps.many_pods(count, (host := scene.host()).node, stop=1)
            return drain(scene, host)

        return medians(box, run, 3)

    results = {str(count): measured(count) for count in (110, 550, 1100)}
    with closing(Scene(box)) as scene:
        scene.apps.many_pods(1100, (host := scene.host()).node, stop=600)
        reply = scene.step(scene.terminate(host)[0])
        return {**results, "reply_bytes": len(json.dumps(reply))}


def many_nodes(box: Sandbox) -> dict:
    # A real node is mostly its list of images.
    images = [
        {
            "names": [
                f"registry.example/team/app-{n}@sha256:{'0' * 64}",
                f"registry.example/team/app-{n}:1",
            ],
            "sizeBytes": 1,
        }
        for n in range(50)
    ]

    def add(number: int) -> None:
        body = node_body(f"node-{number}", f"aws:///us-east-1a/i-{number:017x}")
        body["status"]["images"] = images
        box.plane.api.call("POST", path("nodes"), body)

    with closing(Scene(box)) as scene:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add, range(5000)))
        results = {}
        # The custom name sorts last, so its scan is the longest there can be.
        for kind, name in (("ec2", ""), ("custom", "zz-{id}")):
            results[kind] = _three_invocations(scene, name)
        for number in range(5000):  # all at once would outlast the API server's timeout
            scene.api.call("DELETE", path("nodes", name=f"node-{number}"))
        return results


def _three_invocations(scene: Scene, name: str) -> dict:
    host, audit = scene.host(name), Audit(scene.box.plane.audit_log)
    scene.apps.blocked_pod(host.id, host.node)
    scene.box.function.renew(1)
    scene.box.function.invocations.clear()
    reply = scene.step(scene.step(scene.terminate(host)[0], 0))
    scene.apps.unblock(host.id)
    if scene.step(reply, 60)["outcome"] != "drained":
        raise RuntimeError("the node was not drained")
    scene.set_state(host, "Terminated")
    last = scene.box.function.invocations[-1]
    return {
        "megabytes": round(last.megabytes),
        "scans": len(audit.node_scans()),
    }


def blocked(box: Sandbox) -> dict:
    """With the stack's own settings and state machine."""
    with closing(Scene(box)) as scene:
        scene.apps.blocked_pod("db", (host := scene.host()).node)
        scene.host()  # with no other node and no demand for one, the drain would give up
        event, action = scene.terminate(host)
        scene.start(event)
        time.sleep(60 * BLOCKED_MINUTES)
        if not action.is_open:
            raise RuntimeError("the drain did not last")
        if any(invocation.error for invocation in box.function.invocations):
            raise RuntimeError("an invocation failed or timed out")
        return {
            "requests_a_minute": len(scene.audit.calls()) / BLOCKED_MINUTES,
            "invocations": len(box.function.invocations),
        }


def unkept(box: Sandbox) -> dict:
    """The workload's other pods are still read, to report whether it went down."""

    def run(scene: Scene) -> dict:
        host = scene.host()
        scene.apps.deployment("web", 110, start=1, stop=1)
        scene.host()
        return drain(scene, host, KEEP_SERVING=False)

    return medians(box, run, worst=["requests"])
