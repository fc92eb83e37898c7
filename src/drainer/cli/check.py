"""`drainer check`: asks the deployed function to test itself."""

import click

from drainer.aws import stack as stacks
from drainer.cli import output
from drainer.cli.options import Options, common_options
from drainer.function.events import CHECK_EVENT
from drainer.text import counted


@click.command()
@click.option(
    "--stack", default="node-drainer", show_default=True, metavar="NAME", help="The deployed stack."
)
@common_options
@click.pass_obj
def check(options: Options, stack: str) -> int:
    """Have the deployed function test its access, hooks and nodes."""
    function = stacks.function_of(options.account, stack)
    findings = stacks.invoke(options.account, function, dict(CHECK_EVENT))["checks"]
    failed = sum(not finding["ok"] for finding in findings)
    if options.output == "json":
        output.print_json({"ok": not failed, "checks": findings})
    else:
        rows = [
            (
                "ok" if each["ok"] else "FAIL",
                each["name"],
                ". ".join(filter(None, [each["detail"], each["fix"]])),
            )
            for each in findings
        ]
        output.print_table(("RESULT", "CHECK", "DETAIL"), rows)
        output.print_line(f"{counted(len(findings), 'check')}, {failed} failed")
    return 1 if failed else 0
