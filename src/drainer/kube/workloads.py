"""The JSON of controllers and Services to values."""

from drainer.errors import BadInput
from drainer.kube.objects import condition, read_selector
from drainer.kube.pods import HOSTNAME
from drainer.kube.transport import Json
from drainer.model.selector import Selector, parse_selector
from drainer.model.workloads import ReplicaSet, Service, WorkloadSpec
from drainer.text import plain


def read_scale(raw: Json) -> WorkloadSpec:
    try:
        selector = parse_selector(raw.get("status", {}).get("selector", ""))
    except BadInput:
        selector = Selector()
    return WorkloadSpec(raw.get("spec", {}).get("replicas", 0), selector)


def read_spec(raw: Json) -> WorkloadSpec:
    """Of a Deployment or a StatefulSet. Only a Deployment has a `strategy`."""
    spec = raw["spec"]
    pod_spec, strategy = spec["template"]["spec"], spec.get("strategy", {})
    max_surge = strategy.get("rollingUpdate", {}).get("maxSurge", 0)
    return WorkloadSpec(
        replicas=spec["replicas"],
        selector=read_selector(spec["selector"]),
        min_ready_seconds=spec.get("minReadySeconds", 0),
        pinned=bool(pod_spec.get("nodeName")) or HOSTNAME in pod_spec.get("nodeSelector", {}),
        recreates=strategy.get("type") == "Recreate",
        may_surge=int(str(max_surge).rstrip("%")) > 0,  # a percentage rounds up
    )


def read_replica_set(raw: Json) -> ReplicaSet:
    failure = condition(raw.get("status", {}), "ReplicaFailure")
    cannot_create = failure.get("status") == "True" and failure.get("reason") == "FailedCreate"
    message = plain(failure.get("message", "FailedCreate")) if cannot_create else ""
    return ReplicaSet(raw["spec"].get("replicas", 1), message)


def read_service(raw: Json) -> Service | None:
    """None for a Service with no selector, which selects no pod."""
    meta, labels = raw["metadata"], raw["spec"].get("selector")
    if not labels:
        return None
    return Service(meta["namespace"], meta["name"], read_selector({"matchLabels": labels}))
