"""Whether each workload that went down serves again when its drain ends."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from drainer.clock import Clock
from drainer.decide.census import activities_of, take_census
from drainer.errors import Unavailable
from drainer.model.objects import Node, Pod, PodQuery, Workload
from drainer.model.selector import Selector
from drainer.ports import Reader

_SECONDS = 2  # no workload is looked up later than this, since the hook is completed afterwards


def are_back(
    cluster: Reader, clock: Clock, node: Node, names: Sequence[str]
) -> dict[str, bool | None]:
    """`names` are like `Deployment shop/web`. None is for one whose pods could not be seen."""
    stop_at, pods_matching = clock.now() + _SECONDS, cache(cluster.pods_matching)
    try:
        activities = activities_of(cluster.nodes(marked=True), clock.now()) if names else {}
    except Unavailable:
        return dict.fromkeys(names)
    read_node = cache(cluster.node)
    # Pods on the node itself count only once a cancel has uncordoned it.
    left_out = node.name if node.cordoned else ""

    def serves(pod: Pod) -> bool:
        return pod.node in activities or bool((own := read_node(pod.node)) and own.gets_traffic)

    def is_back(name: str) -> bool | None:
        kind, _, path = name.partition(" ")
        namespace, _, own_name = path.partition("/")
        workload = Workload(namespace, kind, own_name)
        with suppress(Unavailable):
            if clock.now() < stop_at:
                spec = cluster.spec_of(workload)
                found = pods_matching(PodQuery(namespace, spec.selector if spec else Selector()))
                pods = [pod for pod in found if pod.workload == workload]
                census = take_census(pods, activities, (), 0, clock.now())
                return any(map(serves, census.serving.outside(left_out)))
        return None

    return dict(zip(names, clock.each(is_back, names), strict=True))
