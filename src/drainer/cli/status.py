"""`drainer status`: drains under way and recent outcomes, from what they leave in the cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import click

from drainer.cli import output
from drainer.cli.options import Options, common_options
from drainer.drain.narration import FINISHED, LEFT, WAITING, WAITING_FOR, event_name
from drainer.model.deadline import deadline_for
from drainer.model.notice import NEVER
from drainer.model.objects import Event, Node
from drainer.text import timestamp

_RECENT = 20


@dataclass(frozen=True)
class _UnderWay:
    node: str
    instance_id: str
    sources: list[str]
    seconds_left: int | None
    blockers: str


@click.command()
@common_options
@click.pass_obj
def status(options: Options) -> int:
    """Show the drains under way, and recent outcomes."""
    now, events = options.clock.now(), options.cluster.events()
    drains = list(_under_way(options.cluster.nodes(marked=True), events, now))
    recent = sorted((e for e in events if e.reason == FINISHED), key=lambda e: -e.at)[:_RECENT]
    if options.output == "json":
        outcomes = [
            {
                "node": e.node_name,
                "outcome": e.outcome,
                "time": timestamp(e.at),
                "message": e.message,
            }
            for e in recent
        ]
        output.print_json({"drains": [asdict(each) for each in drains], "recent": outcomes})
        return 0
    rows = [
        (
            d.node,
            ",".join(d.sources),
            "no limit" if d.seconds_left is None else output.duration(d.seconds_left),
            d.blockers,
        )
        for d in drains
    ]
    output.print_table(("NODE", "NOTICE", "TIME LEFT", "BLOCKERS"), rows)
    output.print_line("" if drains else "No drain is under way.")
    rows = [
        (e.node_name, e.outcome, output.duration(now - e.at), e.message.partition(LEFT)[2])
        for e in recent
    ]
    output.print_table(("NODE", "OUTCOME", "AGO", "LEFT"), rows)
    return 0


def _under_way(nodes: Iterator[Node], events: Sequence[Event], now: float) -> Iterator[_UnderWay]:
    messages = {event.name: event.message for event in events}
    for node in nodes:
        marks = node.marks
        notices = [notice for notice in marks.notices if not notice.ended]
        if notices and node.cordoned:
            deadline = min(deadline_for(notice, marks).at for notice in notices)
            yield _UnderWay(
                node=node.name,
                instance_id=marks.instance_id,
                sources=[notice.source for notice in notices],
                seconds_left=None if deadline >= NEVER else max(0, int(deadline - now)),
                blockers=messages.get(event_name(node, WAITING), "").removeprefix(WAITING_FOR),
            )
