"""The rules that a drain is given."""

from dataclasses import dataclass, field

from drainer.model.selector import Selector


@dataclass(frozen=True)
class Policy:
    selector: Selector = field(default_factory=Selector)
    selector_beats_annotation: bool = False  # kubectl's --pod-selector is a hard boundary
    skip_namespaces: tuple[str, ...] = ()
    wait_namespaces: tuple[str, ...] = ()
    wait_annotations: tuple[tuple[str, str], ...] = ()
    wait_for_jobs: bool = False
    delete_on_deadline: bool = False
    surge: bool = False
    surge_all: bool = False  # also lone replicas that no budget blocks
    keep_serving: bool = True
    keep_serving_seconds: int = 300
    max_parallel: int | None = None
    exclude_from_load_balancers: bool = True
    grace_seconds: int | None = None  # instead of each pod's own

    @property
    def keeps_pods(self) -> bool:
        return self.keep_serving or self.surge_all
