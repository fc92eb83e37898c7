"""Controllers for the simulation: they replace pods on the spare node, and note each low point."""

from dataclasses import replace

from drainer.model.objects import Owner
from drainer.model.workloads import WorkloadSpec

NODES = ["a", "b", "c"]


class Workloads:
    def __init__(self, world, create_seconds=0, start_seconds=5):
        self.fewest = {}  # serving pods at any moment, by workload
        self._world, self._create_seconds = world, create_seconds
        self._start_seconds, self._wanted = start_seconds, {}
        for name in (*NODES, "spare"):
            world.add_host(name)
        world.on_eviction = world.on_relabel = self._changed

    @property
    def down(self):
        return {name for name, count in self.fewest.items() if not count}

    def add(self, nodes, kind="Deployment", labels=None):
        name = f"app-{len(self.fewest)}"
        self.fewest[name] = self._wanted[name] = len(nodes)
        self._world.specs[name] = WorkloadSpec(len(nodes), may_surge=kind == "Deployment")
        owner = Owner(kind, name, name)
        if kind == "Deployment":
            owner = Owner("ReplicaSet", f"{name}-5d", name)
        for node in nodes:
            self._create(owner, node, labels or {})
        return name

    def pods(self, name):
        return [pod for pod in self._world.pods.values() if pod.labels.get("app") == name]

    def _create(self, owner, node, more_labels, **facts):
        labels = {"app": owner.uid, "pod-template-hash": "5d", **more_labels}
        return self._world.add_pod(1, node=node, owner=owner, labels=labels, **facts)

    def _changed(self, pod):
        if (name := pod.labels.get("app")) not in self.fewest:
            return
        serving = sum(each.is_serving for each in self.pods(name))
        self.fewest[name] = min(self.fewest[name], serving)
        owned = [each for each in self.pods(name) if each.is_live and not each.detachment]
        surplus = len(owned) - self._wanted[name]
        for extra in sorted(owned, key=lambda each: each.ready)[: max(0, surplus)]:
            self._world.put(self._world.pods, extra.uid, None)
        if surplus < 0:
            self._world.clock.later(self._create_seconds, lambda: self._replace(pod.owner))

    def _replace(self, owner):
        world = self._world
        owned = [pod for pod in self.pods(owner.uid) if pod.is_live and not pod.detachment]
        if len(owned) < self._wanted[owner.uid]:
            uid = self._create(owner, "spare", {}, ready=False)
            world.clock.later(self._start_seconds, lambda: self._make_ready(uid))

    def _make_ready(self, uid):
        if pod := self._world.pods.get(uid):
            self._world.put(self._world.pods, uid, replace(pod, ready=True))
