"""What a drain sees of the cluster. Times are seconds since the epoch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from drainer.model.marks import Marks
from drainer.model.selector import Selector

ANNOTATION = "node-drainer/policy"
INSTANCE_ID = r"i-[0-9a-f]{8,32}"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


@dataclass(frozen=True)
class Taint:
    key: str
    value: str
    effect: str
    added: str = ""  # as written, since the whole list is written back


@dataclass(frozen=True)
class Node:
    name: str
    uid: str
    version: str = ""
    provider_id: str = ""
    addresses: frozenset[str] = frozenset()
    cordoned: bool = False
    excluded: bool = False  # from load balancers
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    ready_since: float | None = None
    silent_since: float | None = None  # when Ready became Unknown
    boot_id: str = ""
    marks: Marks = field(default_factory=Marks)
    sealed: bool = False  # it has marks that cannot be read, and so must not be overwritten

    def marked(self, **changes: Any) -> "Node":
        return replace(self, marks=replace(self.marks, **changes))

    @property
    def instance_id(self) -> str:
        """From `aws:///ZONE/ID`, `aws:////ID` or a bare id. Empty if it names none."""
        last = self.provider_id.rstrip("/").rpartition("/")[2]
        return last if re.fullmatch(INSTANCE_ID, last) else ""

    @property
    def out_of_service(self) -> bool:
        return any(taint.key == OUT_OF_SERVICE for taint in self.taints)


@dataclass(frozen=True)
class Owner:
    kind: str
    name: str
    uid: str


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    uid: str
    node: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    phase: str = "Running"
    ready: bool = True
    owner: Owner | None = None
    mirror: bool = False
    critical: bool = False
    annotation: str | None = None  # node-drainer/policy, as written
    grace_seconds: int = 30
    created_at: float = 0
    deleted_at: float | None = None  # deletionTimestamp, which includes the grace period
    evicted: bool = False
    finalizers: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    empty_dir: bool = False

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def tag(self) -> str:
        """Enough of the UID to tell it from the others on its node."""
        return self.uid[-8:]

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def lineage(self) -> str:
        """What a pod and its replacement have in common."""
        return self.owner.uid if self.owner else self.path


@dataclass(frozen=True)
class Budget:
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    version: str = ""
    selector: Selector | None = None  # None selects nothing
    allowed: int = 0
    healthy: int = 0
    desired: int = 0
    expected: int = 0
    processed: bool = True
    failure: str = ""  # why its controller cannot work it out
    always_allows_unready: bool = False

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Claim:
    """A PersistentVolumeClaim."""

    name: str
    volume: str
    single_node: bool


@dataclass(frozen=True)
class Attachment:
    """A VolumeAttachment."""

    name: str
    volume: str


@dataclass(frozen=True)
class Deployment:
    namespace: str
    name: str
    version: str = ""
    replicas: int = 1
    recreates: bool = False
    max_unavailable: int | str = "25%"
    max_surge: int | str = "25%"
    paused: bool = False
    rolling_out: bool = False
    pinned: bool = False  # its template names a node
    claims: tuple[str, ...] = ()
    restarted_for: str = ""  # the drain that last restarted it


@dataclass(frozen=True)
class Event:
    """A Kubernetes Event about a node."""

    name: str
    node_name: str
    node_uid: str
    reason: str
    message: str
    at: float
    warning: bool = False
    outcome: str = ""
