"""A manual drain's progress: redrawn in a terminal, one line for each change elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.text import Text

from drainer.cli import output
from drainer.cli.options import Options
from drainer.cli.plan import POD_HEADINGS, pod_row
from drainer.model.verdicts import Action, Reason, Status, most_telling
from drainer.text import counted, plain

_ROWS = 15


@contextmanager
def progress(options: Options, node_name: str) -> Iterator[Callable[[Status], None]]:
    if options.output == "json" or not output.is_terminal():
        yield _Lines(to_stderr=options.output == "json")
        return
    began_at = options.clock.now()
    with Live(console=output.console(), transient=True) as live:

        def redraw(status: Status) -> None:
            elapsed = output.duration(options.clock.now() - began_at)
            heading = (
                f"Draining {node_name}: {counted(len(status.remaining), 'pod')} left, {elapsed}"
            )
            rows = [pod_row(verdict) for verdict in most_telling(status.remaining, _ROWS)]
            pods = [output.table(POD_HEADINGS, rows)] if rows else []
            holds = [Text(plain(hold.message)) for hold in status.holds[:_ROWS]]
            live.update(Group(Text(heading), *pods, *holds))

        yield redraw


class _Lines:
    def __init__(self, *, to_stderr: bool) -> None:
        self._to_stderr = to_stderr
        self._pods: dict[str, tuple[str, Reason]] = {}
        self._holds: set[str] = set()

    def __call__(self, status: Status) -> None:
        pods = {v.pod.uid: (v.pod.path, v.reason) for v in status.remaining}
        lines = [f"{path}: gone" for uid, (path, _) in self._pods.items() if uid not in pods]
        lines += [
            f"{v.pod.path}: {'evicting' if v.action is Action.EVICT else v.message}"
            for v in status.remaining
            if self._pods.get(v.pod.uid) != pods[v.pod.uid]
        ]
        holds = {hold.message for hold in status.holds if hold.reason is not Reason.SETTLING}
        lines += sorted(holds - self._holds)
        self._pods, self._holds = pods, holds
        for line in lines:
            output.print_line(line, err=self._to_stderr)
