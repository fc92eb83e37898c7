"""`drainer drain`: the function's loop, by hand, with kubectl's flags."""

import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from random import Random

import click
import durationpy

from drainer.cli import output
from drainer.cli.options import Options, common_options, exclusion_option, rule_options
from drainer.cli.plan import POD_HEADINGS, described, pod_row, show_plan
from drainer.cli.progress import progress
from drainer.cli.target import find_target
from drainer.drain.ending import Ending
from drainer.drain.loop import Drain, Task
from drainer.drain.node_keeper import NodeGone
from drainer.drain.plan import plan
from drainer.errors import DrainerError
from drainer.function.reply import listed_holds
from drainer.kube.transport import ApiError
from drainer.model.notice import NEVER, Notice, Source, notice_id
from drainer.model.verdicts import Action, Outcome, Verdict
from drainer.text import counted

_SWITCHES = (
    "--ignore-daemonsets",
    "--delete-emptydir-data",
    "--delete-local-data",
    "--force",
    "--dry-run",
)
_NAMED_PODS = 5


def in_our_spelling(words: Sequence[str]) -> list[str]:
    """kubectl's switches take an optional value, as in --force=true and --dry-run=client."""
    spelt = []
    for word in words:
        flag, _, value = word.partition("=")
        if flag not in _SWITCHES or value.lower() not in ("false", "none"):
            is_on = flag in _SWITCHES and value.lower() in ("true", "client", "server")
            spelt.append(flag if is_on else word)
    return spelt


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    with suppress(ValueError, OverflowError):
        if (seconds := float(durationpy.from_str(text).total_seconds())) >= 0:
            return seconds
    raise click.BadParameter(f"{text!r} is not a duration such as 90s or 5m")


@click.command()
@click.argument("target")
@click.option(
    "--timeout",
    default="0",
    callback=_seconds,
    metavar="DURATION",
    help="When to stop waiting, such as 90s or 5m. Default: never.",
)
@click.option(
    "--grace-period",
    default=-1,
    metavar="SECONDS",
    help="Instead of each pod's own. 0 is taken as 1.",
)
@click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
@click.option(
    "--delete-emptydir-data",
    "--delete-local-data",
    "lose_data",
    is_flag=True,
    help="Do not ask before losing emptyDir data.",
)
@click.option("--force", is_flag=True, help="Do not ask before losing pods that have no owner.")
@click.option("--ignore-daemonsets", is_flag=True, expose_value=False, help="Always so.")
@rule_options
@exclusion_option
@common_options
@click.pass_obj
def drain(
    options: Options,
    target: str,
    timeout: float,
    grace_period: int,
    dry_run: bool,
    lose_data: bool,
    force: bool,
) -> int:
    """Cordon TARGET and evict its pods. Run it again to resume.

    TARGET is a node name, a private IP or an instance id.
    """
    policy = replace(options.policy, grace_seconds=grace_period if grace_period >= 0 else None)
    node = find_target(options, target)
    if dry_run or not (lose_data and force):
        verdicts = plan(options.cluster, node, policy, options.clock.now())
        if dry_run:
            show_plan(options, node, verdicts)
            return 0
        _confirm_losses(verdicts, lose_data=lose_data, force=force)
    now = options.clock.now()
    notice = Notice(
        Source.MANUAL, notice_id(now), now, min(now + timeout, NEVER) if timeout else NEVER
    )
    task = Task(node, node.instance_id, notice, policy)
    running = Drain(task, options.cluster, options.clock, Random())
    _run(options, running)
    _show_result(options, running)
    return 0 if running.status.outcome is Outcome.DRAINED else 1


def _confirm_losses(verdicts: Sequence[Verdict], *, lose_data: bool, force: bool) -> None:
    leaving = [
        verdict.pod for verdict in verdicts if verdict.should_go or verdict.action is Action.HOLD
    ]
    losses = {
        "--delete-emptydir-data": (
            "the emptyDir data of",
            [p for p in leaving if p.empty_dir and not lose_data],
        ),
        "--force": ("the ownerless", [p for p in leaving if not p.owner and not force]),
    }
    described_losses = {
        flag: f"{what} {', '.join(pod.path for pod in pods[:_NAMED_PODS])}"
        + (f" and {len(pods) - _NAMED_PODS} more" if len(pods) > _NAMED_PODS else "")
        for flag, (what, pods) in losses.items()
        if pods
    }
    if not described_losses:
        return
    warning = f"this would lose {', and '.join(described_losses.values())}"
    fix = f"Pass {' and '.join(described_losses)} to accept that."
    if not sys.stdin.isatty():
        raise DrainerError(warning, fix=fix)
    if not click.confirm(f"{warning[0].upper()}{warning[1:]}. Go on?", err=True):
        raise DrainerError("nothing was changed", fix=fix)


def _run(options: Options, running: Drain) -> None:
    name = running.keeper.node.name
    try:
        with progress(options, name) as show, closing(running.passes()) as passes:
            for status in passes:
                if isinstance(running.error, ApiError) and running.error.denied:
                    raise running.error
                show(status)
    except NodeGone:
        raise DrainerError(f"node {name} was deleted or replaced during the drain") from None
    except KeyboardInterrupt:
        raise DrainerError(
            "interrupted; the node stays cordoned", fix="Run the same command to resume."
        ) from None
    finally:
        with suppress(KeyboardInterrupt):
            notice = running.cordon.notice
            ending = Ending(options.cluster, running.keeper.node, notice, options.clock, notice.id)
            if running.status.outcome.is_verdict:
                ending.claim(running.status, was_recorded=True)
            ending.close()


def _show_result(options: Options, running: Drain) -> None:
    name, status, count = running.keeper.node.name, running.status, running.progress.tally.evicted
    seconds = options.clock.now() - running.cordon.notice.since
    if options.output == "json":
        result = {
            "node": name,
            "outcome": status.outcome,
            "duration_seconds": round(seconds, 1),
            "evicted": count,
            "remaining": [described(verdict) for verdict in status.remaining],
            "remaining_count": len(status.remaining),
            "waiting_for": listed_holds(status.holds),
        }
        output.print_json(result)
        return
    output.print_table(POD_HEADINGS, [pod_row(verdict) for verdict in status.remaining])
    for hold in status.holds:
        output.print_line(hold.message)
    evicted = counted(count, "pod")
    output.print_line(
        f"{name}: {status.outcome} after {output.duration(seconds)}, {evicted} evicted"
    )
