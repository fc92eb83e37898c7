"""The permissions that each setting needs. A test holds them equal to the files in k8s/."""

from dataclasses import dataclass

BASE, DELETE, SURGE = "k8s/rbac.yaml", "k8s/rbac-delete.yaml", "k8s/rbac-surge.yaml"


@dataclass(frozen=True)
class Permission:
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""  # empty: everywhere

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}" + (f" in {self.namespace}" if self.namespace else "")


def _each(verbs: str, resource: str, group: str = "", namespace: str = "") -> list[Permission]:
    return [Permission(verb, resource, group, namespace) for verb in verbs.split()]


_SCALE = Permission("get", "*/scale", "*")

# Added since the first release, so a drain does without them. Each says what it would gain.
OPTIONAL = {
    _SCALE: "a pair whose second pod is missing before the drain begins would be kept up too, "
    "and not taken for a lone replica",
}

GRANTED_BY = {
    BASE: [
        *_each("get list watch patch", "nodes"),
        *_each("list watch", "pods"),
        *_each("create", "pods/eviction"),
        *_each("list watch", "poddisruptionbudgets", "policy"),
        *_each("list watch", "volumeattachments", "storage.k8s.io"),
        *_each("get", "persistentvolumeclaims"),
        _SCALE,
        *_each("create patch", "events", namespace="default"),
    ],
    DELETE: _each("delete", "pods"),
    SURGE: [*_each("get", "replicasets", "apps"), *_each("get patch", "deployments", "apps")],
}
