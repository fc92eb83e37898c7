"""Which lists cover a node's pods' workloads, in few requests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from drainer.model.objects import FEW_NAMESPACES, Pod, PodQuery, Workload
from drainer.model.selector import Operator, Requirement, Selector
from drainer.model.workloads import WorkloadSpec

# Labels that name an application, and so are the same across its rollouts.
_NAMING_LABELS = ("app.kubernetes.io/name", "app", "k8s-app", "app.kubernetes.io/instance", "name")
_VALUES_IN_A_QUERY = 100

ByWorkload = Mapping[Workload, Sequence[Pod]]


def naming_label(pod: Pod, spec: WorkloadSpec | None) -> tuple[str, str] | None:
    """A label that all pods of this pod's workload carry."""
    required = spec.selector.requirements if spec else ()
    keys = [each.key for each in required if each.operator is Operator.IN and len(each.values) == 1]
    return next(((k, pod.labels[k]) for k in (*_NAMING_LABELS, *keys) if k in pod.labels), None)


def queries(labels: Mapping[Workload, tuple[str, str] | None]) -> dict[PodQuery, list[Workload]]:
    """Few queries that cover the workloads. One with no naming label takes its whole namespace."""
    is_spread = len({workload.namespace for workload in labels}) > FEW_NAMESPACES
    batches: dict[tuple[str, str], list[tuple[str, Workload]]] = defaultdict(list)
    for workload, label in labels.items():
        key, value = label or ("", "")
        batches["" if key and is_spread else workload.namespace, key].append((value, workload))
    found: dict[PodQuery, list[Workload]] = defaultdict(list)
    for (namespace, key), batch in batches.items():
        for start in range(0, len(batch), _VALUES_IN_A_QUERY):
            part = batch[start : start + _VALUES_IN_A_QUERY]
            values = tuple(sorted({value for value, _ in part}))
            selector = Selector((Requirement(key, Operator.IN, values),) if key else ())
            found[PodQuery(namespace, selector)] += [workload for _, workload in part]
    return found


def by_workload(pods: Iterable[Pod]) -> ByWorkload:
    grouped = defaultdict(list)
    for pod in pods:
        if pod.workload:
            grouped[pod.workload].append(pod)
    return grouped


def namespaces_with_evictable_pods(pods: Iterable[Pod]) -> set[str]:
    return {pod.namespace for pod in pods if not (pod.is_daemon or pod.mirror or pod.finished)}
