"""A client for the JSON gateway of the sandbox's etcd, where the API server keeps every object."""

from base64 import b64decode, b64encode
from collections.abc import Iterable

import urllib3

_MAX_OPERATIONS = 128  # etcd's default limit for one transaction


class Etcd:
    def __init__(self, url: str) -> None:
        self._url, self._pool = url, urllib3.PoolManager(retries=False, timeout=90)

    def revisions(self) -> dict[str, str]:
        """The key of every object, and the revision at which that object was last written."""
        everything = {"key": _encode("/registry/"), "range_end": _encode("/registry0")}
        found = self._call("range", {**everything, "keys_only": True})
        return {b64decode(each["key"]).decode(): each["mod_revision"] for each in found["kvs"]}

    def read(self, key: str) -> str:
        """The value, still encoded, as `write` takes it."""
        return self._call("range", {"key": _encode(key)})["kvs"][0]["value"]

    def write(self, key: str, value: str) -> str:
        """Returns the new revision."""
        return self._call("put", {"key": _encode(key), "value": value})["header"]["revision"]

    def delete(self, keys: Iterable[str]) -> None:
        operations = [{"request_delete_range": {"key": _encode(key)}} for key in keys]
        for start in range(0, len(operations), _MAX_OPERATIONS):
            self._call("txn", {"success": operations[start : start + _MAX_OPERATIONS]})

    def _call(self, operation: str, body: dict) -> dict:
        response = self._pool.request("POST", f"{self._url}/v3/kv/{operation}", json=body)
        if response.status != 200:
            raise RuntimeError(f"etcd answered {response.status}: {response.data.decode()}")
        return response.json()


def _encode(key: str) -> str:
    return b64encode(key.encode()).decode()
