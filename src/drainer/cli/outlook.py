"""Reading what a forecast needs, and wording it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from drainer.cli.consent import Loss, losses_of
from drainer.cli.options import Options
from drainer.cli.pods import described
from drainer.drain import plan as planning
from drainer.drain.budgets import Budgets
from drainer.drain.forecast import Departure, Forecast, Outlook
from drainer.drain.orders import deadline_at
from drainer.function.events import SPOT_SECONDS
from drainer.kube.placement import placed_pods, sites
from drainer.model.objects import Node
from drainer.model.placement import Site
from drainer.model.policy import Policy
from drainer.model.verdicts import Action, Reason, Verdict
from drainer.settings import Settings


@dataclass(frozen=True)
class Forecaster:
    options: Options
    policy: Policy
    timeout: float | None = None

    def of_nodes(self, nodes: Sequence[Node]) -> list[Outlook]:
        """As if all of them were cordoned together."""
        cluster, clock = self.options.cluster, self.options.clock
        verdicts = [v for node in nodes for v in planning.plan(cluster, node, self.policy, clock)]
        namespaces = {v.pod.namespace for v in verdicts if v.action is not Action.SKIP}
        all_sites, names = sites(cluster.transport), {node.name for node in nodes}
        pods = placed_pods(cluster.transport, sorted(namespaces))
        forecast = Forecast(all_sites, pods, Budgets(cluster.budgets(namespaces)))
        return forecast.outlooks(
            verdicts, self._departure([site for site in all_sites if site.node.name in names])
        )

    def everywhere(self) -> list[Outlook]:
        """Each node as if it alone were drained."""
        cluster, now = self.options.cluster, self.options.clock.now()
        keys = self.policy.selector.keys | {key for key, _ in self.policy.wait_annotations}
        all_sites, pods = sites(cluster.transport), placed_pods(cluster.transport, keys=keys)
        budgets = Budgets(cluster.budgets())
        by_node: dict[str, list[Verdict]] = defaultdict(list)
        bound = sorted((each.pod for each in pods if each.pod.node), key=lambda pod: pod.path)
        for verdict in planning.plan_each(cluster, bound, budgets, self.policy, now):
            by_node[verdict.pod.node].append(verdict)
        forecast, known = Forecast(all_sites, pods, budgets), {s.node.name: s for s in all_sites}
        return [
            outlook
            for name, verdicts in sorted(by_node.items())
            for outlook in forecast.outlooks(
                verdicts, self._departure([known.get(name) or Site(Node(name, ""))])
            )
        ]

    def _departure(self, leaving: Sequence[Site]) -> Departure:
        now, stacks = self.options.clock.now(), self.options.settings.get("DRAIN_TIMEOUT_SECONDS")
        limits = {
            site.node.name: min(
                self.timeout
                or (
                    SPOT_SECONDS if site.is_spot else int(stacks or Settings.drain_timeout_seconds)
                ),
                deadline_at(site.node, now) - now,
            )
            for site in leaving
        }
        return Departure(limits, self.policy.grace_seconds)


def worded(outlook: Outlook, accepted: Collection[Loss] = ()) -> Verdict:
    """The verdict, with all that the drain would cost in its message."""
    verdict = outlook.verdict
    notes = [danger.message for danger in outlook.dangers]
    notes += [
        loss.of_one + ("" if loss in accepted else f" (drain asks, or takes {loss.flag})")
        for loss in losses_of(verdict)
    ]
    if not notes:
        return verdict
    is_free = verdict.reason is Reason.EVICTABLE and verdict.budget is None
    own = verdict.message.removeprefix("nothing holds it").strip() if is_free else verdict.message
    return replace(verdict, message="; ".join(filter(None, [own, *notes])))


def described_outlook(outlook: Outlook, accepted: Collection[Loss] = ()) -> dict[str, object]:
    return {
        **described(worded(outlook, accepted)),
        "risks": [danger.risk for danger in outlook.dangers],
        "losses": [loss.name for loss in losses_of(outlook.verdict)],
    }
