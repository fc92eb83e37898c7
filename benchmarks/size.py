"""A drain's cost should follow neither what its pods carry nor the rest of the cluster."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import parse_qsl

from benchmarks.measuring import drain
from sandbox.api import path
from sandbox.audit import Call
from sandbox.scene import Scene
from sandbox.stack import Sandbox
from sandbox.workloads import pod_template

ANNOTATION = {"example.com/notes": "x" * 250_000 + "\N{GRINNING FACE}"}


def heavy_pods(box: Sandbox, counts: tuple[int, ...] = (25, 250)) -> dict:
    def measured(count: int) -> dict:
        with closing(Scene(box)) as scene:
            host = scene.host()
            template = pod_template("heavy", nodeName=host.node, annotations=ANNOTATION)
            for number in range(1, count):  # `many_pods` would list them again and again
                scene.apps.create("pods", f"heavy-{number}", **template)
            scene.apps.pod("last", host.node, annotations=ANNOTATION)
            return _rounded(drain(scene, host))

    return {str(count): measured(count) for count in counts}


def crowded_cluster(box: Sandbox, counts: tuple[int, ...] = (300, 3000)) -> dict:
    """So many budgets in another namespace, and three times as many attachments to other nodes."""
    results = {}
    with closing(Scene(box)) as scene:
        elsewhere = scene.add_namespace("elsewhere")

        def add(number: int) -> None:
            spec = {"selector": {"matchLabels": {"app": f"app-{number}"}}, "minAvailable": 1}
            elsewhere.create("poddisruptionbudgets", f"app-{number}", spec=spec)
            for disk in range(3):
                scene.attach_volume(f"disk-{number}-{disk}", f"other-{number}")

        for start, count in zip((0, *counts), counts, strict=False):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(add, range(start, count)))
            scene.apps.many_pods(4, (host := scene.host()).node)
            earlier = len(scene.audit.calls())
            cost = drain(scene, host)
            calls = scene.audit.calls()[earlier:]
            scene.set_state(host, "Terminated")
            listed = sum(_objects_listed(scene, call) for call in calls if call.verb == "list")
            results[str(count)] = _rounded({**cost, "requests": len(calls), "others_read": listed})
        # One request for them all would outlast the API server's timeout.
        crowd = [
            path(kind, namespace, each["metadata"]["name"])
            for kind, namespace in (
                ("poddisruptionbudgets", elsewhere.namespace),
                ("volumeattachments", ""),
            )
            for each in scene.api.items(kind, namespace)
        ]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda target: scene.api.call("DELETE", target), crowd))
    return results


def _objects_listed(scene: Scene, call: Call) -> int:
    """Budgets and attachments. The audit log holds no answers, so the request is made again."""
    if call.resource not in ("poddisruptionbudgets", "volumeattachments"):
        return 0
    target, _, query = call.uri.partition("?")
    return len(scene.api.call("GET", target, **dict(parse_qsl(query)))["items"])


def _rounded(figures: dict) -> dict:
    return {name: round(value, 2) for name, value in figures.items()}
