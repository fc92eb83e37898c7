"""What the cases share."""

import os
from collections.abc import Callable
from contextlib import closing
from statistics import median

from sandbox.scene import Host, Scene
from sandbox.stack import Sandbox

RUNS = int(os.environ.get("RUNS") or 3)

Run = Callable[[Scene], dict]


def medians(box: Sandbox, run: Run, runs: int = RUNS, worst=()) -> dict:
    return in_turns(box, {"": run}, min(runs, RUNS), worst)[""]


def in_turns(box: Sandbox, tools: dict[str, Run], runs: int = RUNS, worst=()) -> dict:
    """Medians for each tool. Each run has a fresh scene. For the keys in `worst`, one counts."""
    samples: dict[str, list[dict]] = {name: [] for name in tools}
    for _ in range(runs):
        for name, run in tools.items():
            with closing(Scene(box)) as scene:
                samples[name].append(run(scene))
    return {
        name: {
            key: round((max if key in worst else median)(sample[key] for sample in own), 2)
            for key in own[0]
        }
        for name, own in samples.items()
    }


def drain(scene: Scene, host: Host, **settings: object) -> dict:
    """From event to reply, in a process that has done its imports and nothing else."""
    scene.box.function.renew(1)
    event, action = scene.terminate(host)
    invocation = scene.start(event, HANDOFF_AFTER_SECONDS=280, **settings)
    reply = invocation.result()
    if (reply["outcome"], action.result, scene.apps.pods(host.node)) != ("drained", "CONTINUE", []):
        raise RuntimeError(f"the node was not drained: {reply}")
    return {
        "seconds": invocation.seconds,
        "cpu_seconds": invocation.cpu_seconds,
        "megabytes": invocation.megabytes,
        "requests": len(scene.audit.calls()),
    }
