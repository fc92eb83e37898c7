"""Controllers and Services, as far as a drain reads them."""

from dataclasses import dataclass, field

from drainer.model.selector import Selector


@dataclass(frozen=True)
class WorkloadSpec:
    """What a controller asks for. Its `scale` subresource gives only the first two fields."""

    replicas: int = 1
    selector: Selector = field(default_factory=Selector)
    min_ready_seconds: int = 0
    pinned: bool = False  # its pod template names one node
    recreates: bool = False  # it is a Deployment with the Recreate strategy
    may_surge: bool = False  # it is a Deployment whose own rollouts run more pods than `replicas`


@dataclass(frozen=True)
class ReplicaSet:
    replicas: int
    create_failure: str = ""  # why it cannot create a pod, such as a full quota


@dataclass(frozen=True)
class Service:
    namespace: str
    name: str
    selector: Selector
