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
    keep_serving: bool = True
    keep_serving_seconds: int = 300
    replace_first: bool = True  # only with keep_serving, and where the cluster allows it
    min_ready_seconds: int = 0  # for workloads whose own minReadySeconds is less
    max_parallel: int | None = None  # None is no limit
    exclude_from_load_balancers: bool = True
    grace_seconds: int | None = None  # None leaves each pod its own grace period
