"""Where the scheduler may put a pod's replacement, as far as labels and taints decide it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from drainer.model.objects import Node, Pod, Taint
from drainer.model.selector import Operator, Selector

NAME = "metadata.name"  # the one field that node affinity can match
_OWN_NAMES = (NAME, "kubernetes.io/hostname")
_SPOT_LABELS = (
    "eks.amazonaws.com/capacityType",
    "karpenter.sh/capacity-type",
    "node.kubernetes.io/lifecycle",
)


@dataclass(frozen=True)
class Site:
    """A node, as the scheduler sees it."""

    node: Node
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        return self.node.ready and not self.node.cordoned

    @property
    def is_spot(self) -> bool:
        return any(self.labels.get(key, "").lower() == "spot" for key in _SPOT_LABELS)


@dataclass(frozen=True)
class Toleration:
    key: str = ""  # empty: any, like the effect
    value: str | None = None  # None: any
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.value in (None, taint.value)
            and self.effect in ("", taint.effect)
        )


@dataclass(frozen=True)
class Placed:
    """A pod, and what it asks of a node."""

    pod: Pod
    terms: tuple[Selector, ...] = (Selector(),)  # a node must meet one of them
    tolerations: tuple[Toleration, ...] = ()

    @property
    def is_pinned(self) -> bool:
        """To its node by name, so that no new node will do either."""
        return all(
            any(
                each.key in _OWN_NAMES and each.operator is Operator.IN and len(each.values) == 1
                for each in term.requirements
            )
            for term in self.terms
        )

    def selects(self, site: Site) -> bool:
        labels = {**site.labels, NAME: site.node.name}
        return any(term.matches(labels) for term in self.terms)

    def tolerates(self, site: Site) -> bool:
        return all(
            taint.effect == "PreferNoSchedule" or any(t.covers(taint) for t in self.tolerations)
            for taint in site.node.taints
        )
