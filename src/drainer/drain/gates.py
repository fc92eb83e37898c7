"""The gates. Each may hold a pod that the rules would let go, to keep its workload available."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from drainer.clock import Clock
from drainer.drain.availability.context import Context, Gate
from drainer.drain.availability.keep_serving import KeepServing
from drainer.drain.availability.outages import Outages
from drainer.drain.availability.peers import Peers
from drainer.drain.availability.replace_first import ReplaceFirst
from drainer.drain.availability.serving import Memo, Nodes, gets_traffic
from drainer.drain.node.recorder import Recorder
from drainer.drain.ports import Cluster
from drainer.drain.rules import Situation
from drainer.errors import Unavailable
from drainer.model.decisions import Action, Decision
from drainer.model.drain_state import WorkloadNotes
from drainer.model.objects import Node, Pod


class Gates:
    """A drain runs these on the cluster, and a plan on a cluster that it cannot write."""

    def __init__(
        self,
        cluster: Cluster,
        recorder: Recorder,
        peers: Peers,
        marked: Callable[[], Mapping[str, Node]],
        clock: Clock,
        joining: Callable[[], str] = lambda: "",
        outranked_since: Mapping[str, float] | None = None,
        memo: Memo | None = None,
    ) -> None:
        """`marked` gives the nodes that have a drain state, as read since this drain started.

        `memo` is for plans that are all made at one instant.
        """
        self._memo = memo
        self.context: Context | None = None  # of the last pass, if the gates ran in it
        self.outages = Outages()
        self.replace_first = ReplaceFirst(cluster, peers.lookups, recorder, clock)
        self.keep_serving = KeepServing(peers, recorder, outranked_since or {})
        self._gates: tuple[Gate, ...] = (
            self.replace_first,
            self.keep_serving,
        )
        self._recorder, self._peers, self._marked, self._joining = recorder, peers, marked, joining

    def __call__(self, decisions: list[Decision], situation: Situation) -> list[Decision]:
        pods = [decision.pod for decision in decisions if decision.action is not Action.SKIP]
        self.context = context = self.look(pods, situation)
        if context is None:
            return decisions
        by_uid = {decision.pod.uid: decision for decision in decisions}
        context = replace(
            context,
            groups=[
                replace(group, here=here)
                for group in context.groups
                if (here := [pod for pod in group.here if pod.uid in by_uid])
            ],
        )
        for gate in self._gates:
            by_uid |= {decision.pod.uid: decision for decision in gate(by_uid, context)}
        return [
            replace(each, until=context.window.ends_at(each.pod))
            if each.action is Action.HOLD and each.until is None
            else each
            for each in by_uid.values()
        ]

    def look(self, pods: Sequence[Pod], situation: Situation) -> Context | None:
        """Reads the workloads of these pods. None if nothing serves on the node."""
        own, policy = self._recorder.node, situation.policy
        if situation.dead or not gets_traffic(own) or not (pods := self.outages.to_follow(pods)):
            return None
        marked: Mapping[str, Node] = {}
        error = None
        try:
            marked = self._marked()  # before the pods, as serving.py requires
        except Unavailable as caught:
            error = caught
        self.copy_notes(pods)
        groups = self._peers.groups(
            pods, self._recorder.notes.replicated, with_specs=policy.keep_serving
        )
        # Only workloads that still serve here are noted. After an eviction, the terminating pod and
        # its replacement would make a single replica look like a pair.
        serving = (group for group in groups if any(pod.is_serving for pod in group.here))
        tags = frozenset(group.workload.tag for group in serving if group.most_seen > 1)
        self._recorder.add_notes(WorkloadNotes(replicated=tags))
        groups = [replace(group, error=error) for group in groups] if error else groups
        nodes = Nodes(
            own, situation.now, marked, self._peers.lookups.nodes.one, self._memo or Memo()
        )
        return Context(situation, self._recorder.window, groups, nodes, self._joining)

    def copy_notes(self, pods: Sequence[Pod]) -> None:
        """Other Nodes' notes of which workloads have several pods; those Nodes are soon deleted."""
        if tags := frozenset(pod.workload.tag for pod in pods if pod.workload):
            with suppress(Unavailable):
                noted = (node.drain_state.notes.replicated for node in self._marked().values())
                self._recorder.add_notes(WorkloadNotes(replicated=tags & frozenset().union(*noted)))
