"""The JSON of controllers and Services to values."""

from typing import Any

from drainer.errors import BadInput
from drainer.kube.objects import condition, read_selector
from drainer.kube.pods import HOSTNAME
from drainer.kube.transport import Json
from drainer.model.selector import Selector, parse_selector
from drainer.model.workloads import Deployment, ReplicaSet, Service, WorkloadSpec
from drainer.text import plain


def read_scale(raw: Json) -> WorkloadSpec:
    try:
        selector = parse_selector(raw.get("status", {}).get("selector", ""))
    except BadInput:
        selector = Selector()
    return WorkloadSpec(raw.get("spec", {}).get("replicas", 0), selector)


def read_stateful_set(raw: Json) -> WorkloadSpec:
    return WorkloadSpec(**_common_fields(raw["spec"]))


def read_deployment(raw: Json) -> Deployment:
    strategy = raw["spec"]["strategy"]
    return Deployment(
        **_common_fields(raw["spec"]),
        recreates=strategy["type"] == "Recreate",
        max_surge=strategy.get("rollingUpdate", {}).get("maxSurge", "25%"),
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


def _common_fields(spec: Json) -> dict[str, Any]:
    pod_spec = spec["template"]["spec"]
    return {
        "replicas": spec["replicas"],
        "selector": read_selector(spec["selector"]),
        "min_ready_seconds": spec.get("minReadySeconds", 0),
        "pinned": bool(pod_spec.get("nodeName")) or HOSTNAME in pod_spec.get("nodeSelector", {}),
    }
