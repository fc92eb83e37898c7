"""Checks that the function has the Kubernetes permissions that its settings need."""

from collections.abc import Iterator

from drainer.fleet.services import Services
from drainer.invocation.findings import Finding
from drainer.kube import permissions


def required(services: Services) -> Iterator[Finding]:
    policy, cluster = services.settings.policy, services.cluster
    files = [permissions.BASE, *([permissions.DELETE] if policy.delete_on_deadline else [])]
    answers = [
        (file, permission, cluster.allows(permission))
        for file in files
        for permission in permissions.GRANTED_BY[file]
    ]
    yield Finding("cluster", True, "reached, and authenticated")
    for file, permission, is_allowed in answers:
        name = f"permission to {permission}"
        if is_allowed:
            yield Finding(name, True, "granted")
        else:
            fix = f"Apply {file}, and map the function's role to the group node-drainer."
            yield Finding(name, False, "not granted", fix)


def to_replace_first(services: Services) -> Iterator[Finding]:
    """It passes either way: without the right, a drain keeps one pod of each Deployment."""
    policy, name = services.settings.policy, f"permission to {permissions.DETACH}"
    if not (policy.replace_first and policy.keep_serving):
        return
    if services.cluster.may_detach():
        yield Finding(name, True, "granted, so Deployments' pods are replaced before they go")
    else:
        detail = (
            "not granted, and optional: with it, each Deployment would start its replacements "
            "first and stay at full strength, single replicas too"
        )
        yield Finding(name, True, detail, f"Apply {permissions.REPLACE_FIRST}.")
