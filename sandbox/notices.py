"""What AWS Health and EC2 say of a scene's hosts, and what their Nodes show afterwards."""

import time
from email.utils import formatdate

from sandbox.api import path
from sandbox.scene import Host, Scene, sample, timestamp

DAY = 24 * 3600
RETIREMENT = "AWS_EC2_PERSISTENT_INSTANCE_RETIREMENT_SCHEDULED"


def maintenance(*hosts: Host, starts_in: float = 14 * DAY, age: float = 0, **detail) -> dict:
    """A reboot, unless `eventTypeCode` says otherwise."""
    starts_at = time.time() + starts_in
    window = {"startTime": starts_at, "endTime": starts_at + 7200}
    detail = {
        **{name: formatdate(at, usegmt=True) for name, at in window.items()},
        "affectedEntities": [{"entityValue": host.id} for host in hosts],
        **detail,
    }
    return {**sample("maintenance", age, **detail), "resources": [host.id for host in hosts]}


def state_change(host: Host, state: str) -> dict:
    return sample("state-change", state=state, **{"instance-id": host.id})


def set_power(scene: Scene, host: Host, state: str) -> None:
    """In EC2 alone: Auto Scaling has not noticed yet."""
    [member] = (m for m in scene.moto_group().instance_states if m.instance.id == host.id)
    member.instance._state.name = state


def report(scene: Scene, host: Host, ready: str = "True", age: float = DAY, boot: str = "") -> None:
    """As its kubelet would, or the node controller. `age` is that of the Ready condition."""
    condition = {"type": "Ready", "status": ready, "lastTransitionTime": timestamp(age)}
    status = {"conditions": [condition], **({"nodeInfo": {"bootID": boot}} if boot else {})}
    scene.api.call("PATCH", f"{path('nodes', name=host.node)}/status", {"status": status})
