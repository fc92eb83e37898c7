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


@dataclass(frozen=True)
class Deployment(WorkloadSpec):
    recreates: bool = False  # its strategy is Recreate
    max_surge: int | str = "25%"

    @property
    def may_surge(self) -> bool:
        """Whether its own rollouts run more pods than `replicas`. A percentage rounds up."""
        return not self.recreates and int(str(self.max_surge).rstrip("%")) > 0


@dataclass(frozen=True)
class ReplicaSet:
    replicas: int
    create_failure: str = ""  # why it cannot create a pod, such as a full quota


@dataclass(frozen=True)
class Service:
    namespace: str
    name: str
    selector: Selector
