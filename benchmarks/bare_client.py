"""The least that keeps pairs up: one cordon, one list, one watch, and the evictions.

It asks nothing of AWS, checks nothing and says nothing, so its time is what the machine allows.
Reads its job from stdin, and prints the seconds that it took after its imports.
"""

import json
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse, HTTPSConnection

WORKERS = 8


def main(url: str, ca: str, token: str, namespace: str, node: str) -> None:
    context, local = ssl.create_default_context(cafile=ca), threading.local()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    pods = f"/api/v1/namespaces/{namespace}/pods"

    def call(method: str, target: str, body: dict | None = None) -> HTTPResponse:
        if not hasattr(local, "connection"):
            local.connection = HTTPSConnection(url.removeprefix("https://"), context=context)
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": f"application/{kind}"}
        local.connection.request(method, target, body and json.dumps(body).encode(), headers)
        return local.connection.getresponse()

    def evict(name: str) -> None:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        call("POST", f"{pods}/{name}/eviction", eviction).read()

    began = time.perf_counter()
    call("PATCH", f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}}).read()
    listed = json.load(call("GET", pods))
    apps = {pod["metadata"]["name"]: pod["metadata"]["labels"]["app"] for pod in listed["items"]}
    kept, left = {app: name for name, app in apps.items()}, set(apps)
    with ThreadPoolExecutor(WORKERS) as pool:
        pool.map(evict, left - set(kept.values()))
        version = listed["metadata"]["resourceVersion"]
        for change in map(json.loads, call("GET", f"{pods}?watch=true&resourceVersion={version}")):
            meta, phase = change["object"]["metadata"], change["object"]["status"]["phase"]
            if change["type"] == "DELETED":
                left.discard(meta["name"])
            elif meta["name"] not in apps and phase == "Running" and meta["labels"]["app"] in kept:
                pool.submit(evict, kept.pop(meta["labels"]["app"]))
            if not left:
                break
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(**json.load(sys.stdin))
