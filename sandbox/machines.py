"""The state machines in moto's engine, whose own StopExecution cannot be relied on."""

from datetime import UTC, datetime

from sandbox.authenticator import REGION
from sandbox.local_aws import LocalAws
from sandbox.template import ACCOUNT, STACK, Template


class Machines:
    def __init__(self, aws: LocalAws) -> None:
        self._definition = Template().definition()
        self.arn = aws.client("stepfunctions").create_state_machine(
            name=STACK,
            definition=self._definition,
            roleArn=f"arn:aws:iam::{ACCOUNT}:role/machine",
        )["stateMachineArn"]
        from moto.stepfunctions.parser.models import stepfunctions_parser_backends

        self._all = stepfunctions_parser_backends[ACCOUNT][REGION].state_machines
        self._ours = self._all[-1]

    def ask_to_stop(self) -> bool:
        """True when none is running any more."""
        running = [e for machine in self._all for e in machine.executions if e.status == "RUNNING"]
        for execution in running:
            # One that has only just started has nothing to stop yet.
            if engine := execution.exec_worker and execution.exec_worker.env:
                engine.set_stop(stop_date=datetime.now(UTC), cause="", error="")
                engine.program_state_event.set()  # moto only pulses it, which a Wait can miss
        return not running

    def reset(self) -> None:
        """The stack's own machine alone, as deployed, with no history."""
        self._all[:] = [self._ours]
        self._ours.executions.clear()
        self._ours.definition = self._definition
