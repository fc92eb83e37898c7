"""Splits a drain, or the wait for a new node, into time slices, one for each invocation.

The event's own invocation runs the first slice. If the drain is not done by then, it starts a Step
Functions execution, which invokes the function with the last reply until the drain is done.

An execution is named after the instance and the notice, so a repeated event starts no second one.
If none can be started, the invocation keeps draining and then fails, so that Lambda retries it. Two
invocations can still work on one drain at once, and every step has to be safe to repeat.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from drainer.aws.executions import ensure_running, running_names
from drainer.errors import DrainerError, Unavailable
from drainer.fleet.services import Services
from drainer.invocation.reply import Reply, reply_from
from drainer.invocation.reporting import Reporter
from drainer.invocation.retry import Retrier
from drainer.invocation.termination import Termination
from drainer.model.checkpoint import Checkpoint
from drainer.model.decisions import Outcome
from drainer.model.notice import LONGEST_HOOK_SECONDS, SWEPT
from drainer.stored.state import SHORTEST_HEARTBEAT_SECONDS

log = logging.getLogger(__name__)

_HANDOFF_RETRY_SECONDS = 5
_OVERRUN_SECONDS = 30
_AWAKE_SECONDS = 3600
_SLEEPING_ROUNDS = 500


class _Slice(Protocol):
    def run(self) -> Checkpoint: ...


Work = Callable[[Checkpoint, Services, Reporter, Retrier], _Slice]


def begin(
    checkpoint: Checkpoint, services: Services, reporter: Reporter, work: Work = Termination
) -> Reply:
    settings, clock, work_until = services.settings, services.clock, services.timetable.work_until
    until = min(clock.now() + settings.handoff_after_seconds, work_until)
    checkpoint = replace(checkpoint, notice=replace(checkpoint.notice, attended_until=until))
    arn = settings.state_machine_arn
    while True:
        retrier = Retrier(clock, until, hands_off=bool(arn))
        checkpoint = work(checkpoint, services, reporter, retrier).run()
        answer = reply_from(_with_sleep(checkpoint, clock.now()))
        if answer["done"] or not arn:
            return answer
        try:
            name = _swept_execution(checkpoint, services, arn) or ensure_running(
                services.account, arn, checkpoint.execution_name, answer
            )
        except Unavailable as error:
            if clock.now() >= work_until:
                # Lambda retries a failed event, and after that the sweep finds the drain.
                raise DrainerError(f"the drain was not handed off: {error}") from None
            log.warning(f"The hand-off failed, so the drain goes on here: {error}")
            until = min(clock.now() + _HANDOFF_RETRY_SECONDS, work_until)
            clock.sleep(min(answer["wait_seconds"], until - clock.now()))
        else:
            log.info(f"Handed off to execution {name}")
            return answer


def _swept_execution(checkpoint: Checkpoint, services: Services, arn: str) -> str | None:
    """The execution, under another name, of a sweep that found the instance before its event."""
    prefix = f"{checkpoint.instance_id}-{checkpoint.notice.source}-{SWEPT}"
    with suppress(Unavailable):  # a second execution does less harm than none
        running = running_names(services.account, arn) if checkpoint.action else []
        return next((name for name in running if name.startswith(prefix)), None)
    return None


def resume(
    checkpoint: Checkpoint, services: Services, reporter: Reporter, work: Work = Termination
) -> Reply:
    """Time slices grow with the drain's age, so that 48 hours fit in one execution's history."""
    now = services.clock.now()
    age_seconds = now - (checkpoint.progress.began_at or checkpoint.notice.since)
    slice_seconds = max(services.settings.handoff_after_seconds, age_seconds / 2, 1)
    until = min(now + slice_seconds, services.timetable.work_until)
    retrier = Retrier(services.clock, until, hands_off=False)
    checkpoint = work(checkpoint, services, reporter, retrier).run()
    answer = reply_from(_with_sleep(checkpoint, services.clock.now()))
    is_overrun = now > checkpoint.last_deadline_at + _OVERRUN_SECONDS
    if not answer["done"] and is_overrun and services.settings.state_machine_arn:
        # Failing is what makes the state machine complete the hook by itself.
        raise DrainerError(
            f"the drain is past its deadline and cannot end: {answer['waiting_for']}"
        )
    return answer


def _with_sleep(checkpoint: Checkpoint, now: float) -> Checkpoint:
    """Sets how long the state machine waits before the next time slice.

    That is usually zero: watching costs little, and a sleeping drain cannot see a PDB open.
    """
    seconds, left = checkpoint.status.sleep_seconds, checkpoint.last_deadline_at - now
    is_old = now > (checkpoint.progress.began_at or now) + _AWAKE_SECONDS
    if is_old and left > LONGEST_HOOK_SECONDS:  # or weeks would not fit in an execution's history
        seconds = max(seconds, left / _SLEEPING_ROUNDS)
    if checkpoint.action:
        seconds = min(seconds, (checkpoint.heartbeat_seconds or SHORTEST_HEARTBEAT_SECONDS) / 3)
    if checkpoint.status.outcome is not Outcome.DRAINING:
        seconds = 0
    return replace(checkpoint, status=replace(checkpoint.status, sleep_seconds=seconds))
