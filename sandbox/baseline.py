"""What the cluster held when the sandbox started, and the way back to it.

It works on etcd. One request there lists the objects of every kind, so no kind can be forgotten,
and no finalizer or admission policy can refuse a deletion. The API server's watchers see each
change as usual.
"""

import secrets
from contextlib import suppress
from functools import partial

from sandbox.api import Api, Refused, path
from sandbox.etcd import Etcd
from sandbox.processes import until

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
# The control plane writes under these keys for itself, at any time.
_ITS_OWN = tuple(
    f"/registry/{prefix}/"
    for prefix in (
        "apiregistration.k8s.io",
        "configmaps/kube-system",
        "flowschemas",
        "ipaddresses",
        "leases/kube-system",
        "prioritylevelconfigurations",
        "ranges",
        "servicecidrs",
        "services/specs/default",
    )
)
_POLICIES = {"validatingadmissionpolicies", "validatingadmissionpolicybindings"}
_RBAC = {"clusterroles", "clusterrolebindings", "roles", "rolebindings"}


class Baseline:
    def __init__(self, api: Api, etcd: Etcd) -> None:
        self._api, self._etcd = api, etcd
        self._revisions = self._current_revisions()
        self._values = {key: etcd.read(key) for key in self._revisions}

    def restore(self) -> None:
        changed = self._changed_keys()
        # The API server refuses new objects in a namespace that it was asked to delete, so no
        # controller can refill one.
        for key in changed - self._values.keys():
            if _kind(key) == "namespaces":
                with suppress(Refused):  # a test has deleted it already
                    self._api.call("DELETE", path("namespaces", name=key.rpartition("/")[2]))
        self._undo_changes()
        kinds = set(map(_kind, changed))
        if kinds & _POLICIES:
            self._wait_for_admission()
        if kinds & _RBAC:
            self._wait_for_authorization()
        self._undo_changes()  # the probes, and whatever a controller was in the middle of writing

    def _undo_changes(self) -> None:
        def is_unchanged() -> bool:
            changed = self._changed_keys()
            # Pods go after their controllers, which would otherwise try to replace them.
            extra = sorted(changed - self._values.keys(), key=lambda key: _kind(key) == "pods")
            self._etcd.delete(extra)
            for key in changed & self._values.keys():
                self._revisions[key] = self._etcd.write(key, self._values[key])
            return not changed

        until(is_unchanged, "the cluster to be as it was", 300, pause=0)

    def _changed_keys(self) -> set[str]:
        """Those that were added, rewritten or deleted."""
        return {key for key, _ in self._current_revisions().items() ^ self._revisions.items()}

    def _current_revisions(self) -> dict[str, str]:
        return {k: v for k, v in self._etcd.revisions().items() if not k.startswith(_ITS_OWN)}

    def _wait_for_admission(self) -> None:
        """Policies are reloaded about once a second. When a new one bites, the old have gone."""
        meta = {"name": (name := f"probe-{secrets.token_hex(4)}")}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
        rule |= {"operations": ["CREATE"], "resourceNames": [name]}
        policy = {"matchConstraints": {"resourceRules": [rule]}}
        policy["validations"] = [{"expression": "false", "message": name}]
        binding = {"policyName": name, "validationActions": ["Deny"]}
        post = partial(self._api.call, "POST")
        post(f"{_ADMISSION}/validatingadmissionpolicies", {"metadata": meta, "spec": policy})
        post(f"{_ADMISSION}/validatingadmissionpolicybindings", {"metadata": meta, "spec": binding})

        def bites() -> bool:
            try:
                post(path("configmaps", "default"), {"metadata": meta}, dryRun="All")
            except Refused as error:
                return f"denied request: {name}" in str(error)
            return False

        until(bites, "admission policies to be reloaded", pause=0.1)

    def _wait_for_authorization(self) -> None:
        """The authorizer sees changes in order. When a new role counts, the earlier ones do too."""
        meta = {"name": (name := f"probe-{secrets.token_hex(4)}")}
        rule = {"nonResourceURLs": [f"/{name}"], "verbs": ["get"]}
        binding = {"roleRef": {"kind": "ClusterRole", **meta}}
        binding["subjects"] = [{"kind": "User", **meta}]
        review = {"user": name, "nonResourceAttributes": {"path": f"/{name}", "verb": "get"}}
        post = partial(self._api.call, "POST")
        post(path("clusterroles"), {"metadata": meta, "rules": [rule]})
        post(path("clusterrolebindings"), {"metadata": meta, **binding})
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        until(lambda: post(reviews, {"spec": review})["status"]["allowed"], "RBAC", pause=0.01)


def _kind(key: str) -> str:
    return key.split("/")[2]
