"""`drainer check`: asks the deployed function to test itself."""

from contextlib import suppress

import click

from drainer.aws import stack as stacks
from drainer.cli import output
from drainer.cli.options import DEFAULT_STACK, Options, common_options
from drainer.errors import DrainerError
from drainer.events import CHECK_EVENT
from drainer.text import counted


@click.command()
@common_options
@click.pass_obj
def check(options: Options) -> int:
    """Show the deployed function's settings, and have it test its access, hooks and nodes.

    --stack defaults to node-drainer.
    """
    stack = options.stack_name or DEFAULT_STACK
    function = stacks.function_of(options.account, stack)
    answer = stacks.invoke(options.account, function, dict(CHECK_EVENT))
    findings, settings = answer["checks"], answer["settings"]
    failed = sum(not finding["ok"] for finding in findings)
    cluster = None
    with suppress(DrainerError):  # the caller may invoke the function but not read its settings
        cluster = options.stack.variables.get("CLUSTER_NAME") or None
    if options.output == "json":
        output.print_json(
            {"cluster": cluster, "ok": not failed, "settings": settings, "checks": findings}
        )
    else:
        if settings:
            output.print_table(("SETTING", "VALUE"), list(settings.items()))
            output.print_line("")
        rows = [
            (
                "ok" if each["ok"] else "FAIL",
                each["name"],
                ". ".join(filter(None, [each["detail"], each["fix"]])),
            )
            for each in findings
        ]
        output.print_table(("RESULT", "CHECK", "DETAIL"), rows)
        subject = output.subject(stack, cluster)
        output.print_line(f"{counted(len(findings), 'check')}, {failed} failed, for {subject}")
    return 1 if failed else 0
