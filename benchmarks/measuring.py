"""What the cases share."""

import os
from collections.abc import Callable
from contextlib import closing
from statistics import median

from sandbox.scene import Host, Scene
from sandbox.stack import Sandbox

RUNS = int(os.environ.get("RUNS") or 3)


def medians(box: Sandbox, run: Callable[[Scene], dict], runs: int = RUNS, worst=()) -> dict:
    """Each run has a fresh scene. For the keys in `worst`, one bad run counts."""
    samples = []
    for _ in range(min(runs, RUNS)):
        with closing(Scene(box)) as scene:
            samples.append(run(scene))
    return {
        key: round((max if key in worst else median)(sample[key] for sample in samples), 2)
        for key in samples[0]
    }


def drain(scene: Scene, host: Host) -> dict:
    """From event to reply, in a process that has done its imports and nothing else."""
    scene.box.function.renew(1)
    event, action = scene.terminate(host)
    invocation = scene.start(event, HANDOFF_AFTER_SECONDS=280)
    reply = invocation.result()
    if (reply["outcome"], action.result, scene.apps.pods(host.node)) != ("drained", "CONTINUE", []):
        raise RuntimeError(f"the node was not drained: {reply}")
    return {
        "seconds": invocation.seconds,
        "cpu_seconds": invocation.cpu_seconds,
        "megabytes": invocation.megabytes,
        "requests": len(scene.audit.calls()),
    }
