"""`drainer plan`: what a drain would do, changing nothing."""

from collections import Counter
from collections.abc import Sequence

import click

from drainer.cli import output
from drainer.cli.options import Options, common_options, rule_options
from drainer.cli.target import find_target
from drainer.drain import plan as planning
from drainer.model.objects import Node
from drainer.model.verdicts import Action, Verdict
from drainer.text import counted

POD_HEADINGS = ("POD", "ACTION", "WHY")
_ACTIONS = {Action.SKIP: "skip", Action.EVICT: "evict"}


@click.command()
@click.argument("target", required=False)
@click.option(
    "--all",
    "everywhere",
    is_flag=True,
    help="List blockers on every node; exit 1 if any is for good.",
)
@rule_options
@common_options
@click.pass_obj
def plan(options: Options, target: str | None, everywhere: bool) -> int:
    """Show what draining TARGET would do, and change nothing.

    TARGET is a node name, a private IP or an instance id.
    """
    if everywhere == (target is not None):
        raise click.UsageError("Give either TARGET or --all")
    if target is None:
        return _plan_everywhere(options)
    node = find_target(options, target)
    show_plan(
        options, node, planning.plan(options.cluster, node, options.policy, options.clock.now())
    )
    return 0


def show_plan(options: Options, node: Node, verdicts: Sequence[Verdict]) -> None:
    if options.output == "json":
        output.print_json({"node": node.name, "pods": [described(each) for each in verdicts]})
        return
    output.print_table(POD_HEADINGS, [pod_row(each) for each in verdicts])
    counts = Counter(_action(each) for each in verdicts)
    lasting = sum(map(planning.blocks_for_good, verdicts))
    output.print_line(
        f"{node.name}: {counts['evict']} to evict, {counts['wait']} to wait for"
        f"{f' ({lasting} blocked for good)' if lasting else ''}, {counts['skip']} to skip"
    )


def _plan_everywhere(options: Options) -> int:
    verdicts = planning.plan_everywhere(options.cluster, options.policy, options.clock.now())
    held = [each for each in verdicts if each.held_back or each.action is Action.GIVE_UP]
    held.sort(key=lambda each: (each.pod.node, each.pod.path))
    lasting = sum(map(planning.blocks_for_good, held))
    if options.output == "json":
        output.print_json({"pods": [described(each) for each in held], "blocked_for_good": lasting})
    else:
        output.print_table(
            ("NODE", *POD_HEADINGS), [(each.pod.node, *pod_row(each)) for each in held]
        )
        output.print_line(f"{counted(len(held), 'pod')} would hold up a drain, {lasting} for good")
    return 1 if lasting else 0


def pod_row(verdict: Verdict) -> tuple[str, str, str]:
    return verdict.pod.path, _action(verdict), verdict.message


def described(verdict: Verdict) -> dict[str, object]:
    return {
        "namespace": verdict.pod.namespace,
        "name": verdict.pod.name,
        "node": verdict.pod.node,
        "action": _action(verdict),
        "reason": verdict.reason,
        "message": verdict.message,
        "budget": verdict.budget.path if verdict.budget else None,
        "blocked_for_good": planning.blocks_for_good(verdict),
    }


def _action(verdict: Verdict) -> str:
    return _ACTIONS.get(verdict.action, "wait")
