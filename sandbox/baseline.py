"""What the cluster held when the sandbox started, and the way back to it."""

import secrets
from contextlib import suppress
from functools import partial

from sandbox.api import Api, Refused
from sandbox.processes import until

_ADMISSION, _RBAC = "/apis/admissionregistration.k8s.io/v1", "/apis/rbac.authorization.k8s.io/v1"
_NAMESPACES, _POLICIES = ("/api/v1", "namespaces"), (_ADMISSION, "validatingadmissionpolicies")
# The control plane makes these for itself, at any time.
_ITS_OWN = {"apiservices", "flowschemas", "prioritylevelconfigurations", "ipaddresses"}
_ITS_OWN_IN_KUBE_SYSTEM = {"configmaps", "leases"}
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}

Kind = tuple[str, str]  # the API's prefix, and the plural
Place = tuple[str, str]  # the namespace, and the name


class Baseline:
    """Of every kind that the API server has, so that no test can use one that is forgotten."""

    def __init__(self, api: Api) -> None:
        self._api = api
        groups = [g["preferredVersion"]["groupVersion"] for g in api.get("/apis")["groups"]]
        self._objects = {
            (prefix, kind["name"]): self._list((prefix, kind["name"]))
            for prefix in ("/api/v1", *(f"/apis/{group}" for group in groups))
            for kind in api.get(prefix)["resources"]
            if {"list", "delete"} <= set(kind["verbs"]) and kind["name"] not in _ITS_OWN
        }

    def restore(self) -> None:
        # Admission goes first, since it could refuse the rest.
        had_policies = bool(self._extra(_POLICIES))
        self._remove([kind for kind in self._objects if kind[0] == _ADMISSION])
        if had_policies:
            self._wait_for_admission()
        for kind in self._objects:
            if kind[0] == _RBAC:
                self._put_back(kind)
        # Nothing can be made in a namespace that is ending, so no controller refills it.
        ending = [name for _, name in self._extra(_NAMESPACES)]
        for name in ending:
            self._try("DELETE", _path(_NAMESPACES, "", name))
        self._remove([kind for kind in self._objects if kind != _NAMESPACES])
        for name in ending:
            body = {"metadata": {"name": name}, "spec": {"finalizers": []}}
            self._try("PUT", _path(_NAMESPACES, "", f"{name}/finalize"), body)

    def _remove(self, kinds: list[Kind]) -> None:
        def is_clean() -> bool:
            # Again even after a deletion that worked: a controller may have been in mid-call.
            kinds[:] = [kind for kind in kinds if self._delete_extra(kind) or kind[1] == "pods"]
            return all(kind[1] == "pods" and not self._extra(kind) for kind in kinds)

        until(is_clean, "the cluster to empty", 300, pause=0)

    def _delete_extra(self, kind: Kind) -> bool:
        extra = self._extra(kind)
        shared = {namespace for namespace, _ in self._objects[kind]} | {"kube-system"}
        for place, each in extra.items():
            if each["metadata"].get("finalizers"):
                self._try("PATCH", _path(kind, *place), {"metadata": {"finalizers": None}})
            if place[0] in shared:
                self._try("DELETE", _path(kind, *place), _AT_ONCE)
        for namespace in {namespace for namespace, _ in extra} - shared:
            self._try("DELETE", _path(kind, namespace), _AT_ONCE)
        return bool(extra)

    def _put_back(self, kind: Kind) -> None:
        now = self._list(kind)
        for place, was in self._objects[kind].items():
            if now.get(place) != was:
                meta = {
                    k: v for k, v in was["metadata"].items() if k not in ("uid", "resourceVersion")
                }
                self._try("DELETE", _path(kind, *place))
                self._api.call("POST", _path(kind, place[0]), {**was, "metadata": meta})
                self._objects[kind][place] = self._list(kind)[place]

    def _wait_for_admission(self) -> None:
        """Policies are reloaded about once a second. When a new one bites, the old have gone."""
        meta = {"name": (name := f"probe-{secrets.token_hex(4)}")}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
        rule |= {"operations": ["CREATE"], "resourceNames": [name]}
        policy = {"matchConstraints": {"resourceRules": [rule]}}
        policy["validations"] = [{"expression": "false", "message": name}]
        binding = {"policyName": name, "validationActions": ["Deny"]}
        post = partial(self._api.call, "POST")
        post(_path(_POLICIES), {"metadata": meta, "spec": policy})
        post(f"{_ADMISSION}/validatingadmissionpolicybindings", {"metadata": meta, "spec": binding})

        def bites() -> bool:
            try:
                post("/api/v1/namespaces/default/configmaps", {"metadata": meta}, dryRun="All")
            except Refused as error:
                return f"denied request: {name}" in str(error)
            return False

        until(bites, "admission policies to be reloaded")

    def _extra(self, kind: Kind) -> dict[Place, dict]:
        return {
            place: each
            for place, each in self._list(kind).items()
            if place not in self._objects[kind]
            and not (place[0] == "kube-system" and kind[1] in _ITS_OWN_IN_KUBE_SYSTEM)
        }

    def _list(self, kind: Kind) -> dict[Place, dict]:
        items = self._api.call("GET", _path(kind))["items"]
        return {(i["metadata"].get("namespace", ""), i["metadata"]["name"]): i for i in items}

    def _try(self, method: str, target: str, body: dict | None = None) -> None:
        with suppress(Refused):  # it has gone already, or the next pass finds it
            self._api.call(method, target, body)


def _path(kind: Kind, namespace: str = "", name: str = "") -> str:
    return "/".join(filter(None, [kind[0], namespace and f"namespaces/{namespace}", kind[1], name]))
