"""What cordoning the siblings costs: one drain alone, and a wave in which every instance drains."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from sandbox.scene import Scene
from sandbox.stack import Sandbox

SIZES = (10, 100)
AT_ONCE = 10  # invocations, so that a wave fits in a small machine's memory


def many_siblings(box: Sandbox) -> dict:
    return {str(size): {"alone": _alone(box, size), "wave": _wave(box, size)} for size in SIZES}


def _leaving(scene: Scene, size: int) -> list[dict]:
    hosts = [scene.host() for _ in range(size)]
    for host in hosts:
        scene.apps.pod(host.id, host.node)
    return [scene.terminate(host)[0] for host in hosts]


def _check(scene: Scene, replies: list[dict]) -> None:
    if others := [(r["outcome"], r["waiting_for"]) for r in replies if r["outcome"] != "drained"]:
        raise RuntimeError(f"not every node was drained: {others}")
    first = scene.audit.evictions()[0].at
    patches = scene.audit.calls("patch", "nodes")
    cordoned = {call.name for call in patches if call.status == 200 and call.at < first}
    if cordoned != {host.node for host in scene.hosts}:
        raise RuntimeError("a pod was evicted before every sibling was cordoned")


def _alone(box: Sandbox, size: int) -> dict:
    with closing(Scene(box)) as scene:
        _check(scene, [scene.invoke(_leaving(scene, size)[0])])
        return {
            "node_lists": sum("labelSelector" in c.uri for c in scene.audit.calls("list", "nodes")),
            "describe_instances": scene.aws.count("ec2:DescribeInstances"),
            "requests": len(scene.audit.calls()),
        }


def _wave(box: Sandbox, size: int) -> dict:
    with closing(Scene(box)) as scene:
        events = _leaving(scene, size)
        scene.settings["HANDOFF_AFTER_SECONDS"] = 280
        box.function.renew(AT_ONCE)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            _check(scene, list(pool.map(scene.invoke, events)))
        return {
            "requests_each": round(len(scene.audit.calls()) / size, 1),
            "aws_calls_each": round(scene.aws.count("") / size, 1),
        }
