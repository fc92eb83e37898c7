"""Seeing the rest of each workload, in few requests and never by listing every pod."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from drainer.clock import Clock
from drainer.drain.observer import View
from drainer.drain.ports import Cluster
from drainer.errors import Unavailable
from drainer.model.objects import Pod, PodQuery, Scale, Workload
from drainer.model.selector import Operator, Requirement, Selector

# Labels that name an application, and so are the same across its rollouts.
_NAMING_LABELS = ("app.kubernetes.io/name", "app", "k8s-app", "app.kubernetes.io/instance", "name")
_FEW_NAMESPACES = 10
_VALUES_IN_A_QUERY = 100
_SCALE_SECONDS = 30
_RETRY_SECONDS = 2


class Scales:
    """How many replicas workloads want. Asked only where their pods leave a doubt."""

    def __init__(self, cluster: Cluster, clock: Clock) -> None:
        self._cluster, self._clock = cluster, clock
        self._known: dict[Workload, tuple[Scale | Unavailable | None, float]] = {}

    def learn(self, workloads: Sequence[Workload]) -> None:
        now = self._clock.now()
        due = [each for each in workloads if now >= self._known.get(each, (None, 0))[1]]
        for workload, scale in zip(due, self._clock.each(self._read, due), strict=True):
            pause = _RETRY_SECONDS if isinstance(scale, Unavailable) else _SCALE_SECONDS
            self._known[workload] = scale, self._clock.now() + pause

    def of(self, workload: Workload) -> Scale | Unavailable | None:
        return self._known.get(workload, (None, 0))[0]

    def _read(self, workload: Workload) -> Scale | Unavailable | None:
        try:
            return self._cluster.scale_of(workload)
        except Unavailable as error:
            return error


class KinViews:
    def __init__(
        self, watch: Callable[[PodQuery], View[Pod]], scales: Scales, clock: Clock
    ) -> None:
        self._watch, self._scales, self._clock = watch, scales, clock
        self._views: dict[Workload, View[Pod]] = {}

    def pods_of(self, samples: Mapping[Workload, Pod]) -> dict[Workload, list[Pod] | Unavailable]:
        self._open({w: pod for w, pod in samples.items() if w not in self._views})
        views = list(dict.fromkeys(self._views[workload] for workload in samples))
        found = dict(zip(views, self._clock.each(_by_workload, views), strict=True))
        return {
            workload: seen if isinstance(seen, Unavailable) else seen.get(workload, [])
            for workload in samples
            for seen in [found[self._views[workload]]]
        }

    def _open(self, samples: Mapping[Workload, Pod]) -> None:
        self._scales.learn([w for w, pod in samples.items() if not naming_label(pod, None)])
        labels = {}
        for workload, pod in samples.items():
            scale = self._scales.of(workload)
            labels[workload] = naming_label(pod, scale if isinstance(scale, Scale) else None)
        for query, workloads in queries(labels).items():
            view = self._watch(replace(query, not_on=samples[workloads[0]].node))
            self._views |= dict.fromkeys(workloads, view)


def naming_label(pod: Pod, scale: Scale | None) -> tuple[str, str] | None:
    """A label that all of the pod's kin carry."""
    required = scale.selector.requirements if scale else ()
    keys = [each.key for each in required if each.operator is Operator.IN and len(each.values) == 1]
    return next(((k, pod.labels[k]) for k in (*_NAMING_LABELS, *keys) if k in pod.labels), None)


def queries(labels: Mapping[Workload, tuple[str, str] | None]) -> dict[PodQuery, list[Workload]]:
    """Workloads that have no such label take their whole namespace."""
    is_spread = len({workload.namespace for workload in labels}) > _FEW_NAMESPACES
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


def _by_workload(view: View[Pod]) -> dict[Workload | None, list[Pod]] | Unavailable:
    grouped: dict[Workload | None, list[Pod]] = defaultdict(list)
    try:
        for pod in view.items():
            grouped[pod.workload].append(pod)
    except Unavailable as error:
        return error
    return grouped
