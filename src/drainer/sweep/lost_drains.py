"""Instances that wait on our hook while nothing drains them."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from drainer.aws import executions, scaling
from drainer.errors import BadInput, Unavailable
from drainer.fleet.services import Services
from drainer.function.lifecycle import Lifecycle
from drainer.function.reply import reply_from
from drainer.model.checkpoint import Checkpoint, LifecycleAction
from drainer.model.deadline import deadline_for
from drainer.model.marks import Marks
from drainer.model.notice import SWEPT, Notice, Source, notice_id
from drainer.model.objects import Node
from drainer.sweep import checks

log = logging.getLogger(__name__)


def waiting_instances(services: Services, group: scaling.Group) -> list[str]:
    """On some termination hook. One that returns to a warm pool waits in Warmed:Pending:Wait."""
    states = dict(group.states)
    if group.has_warm_pool:
        states |= scaling.warm_pool_states(services.account, group.name)
    return [
        each
        for each, state in states.items()
        if state.endswith(":Wait") and state != "Pending:Wait"
    ]


def start_lost_drains(
    services: Services, groups: Sequence[scaling.Group], marked: Sequence[Node]
) -> tuple[list[str], list[checks.Finding]]:
    """The executions that it started, and what failed on the way."""
    recorded = {node.marks.instance_id: node.marks for node in marked}
    started: list[str] = []
    failures, waiting = [], []
    for group in groups:
        try:
            waiting += [(group.name, instance) for instance in waiting_instances(services, group)]
        except Unavailable as error:
            failures.append(checks.failure(f"warm pool of {group.name}", error))
    if not waiting:
        return started, failures
    arn = services.settings.state_machine_arn
    if arn is None:
        cause = BadInput("instances are waiting, and a sweep needs STATE_MACHINE_ARN to drain them")
        return started, [*failures, checks.failure("starting lost drains", cause)]
    try:
        running = executions.running_names(services.account, arn)
    except Unavailable as error:
        running = []  # a second drain of an instance does less harm than none
        failures.append(checks.failure("listing executions", error))
    for group_name, instance_id in waiting:
        if any(name.startswith(f"{instance_id}-{Source.HOOK}-") for name in running):
            continue
        action = LifecycleAction(group_name, services.settings.hook_name, instance_id)
        try:
            if lost := _lost_drain(services, action, recorded.get(instance_id, Marks())):
                name, payload = lost.execution_name, reply_from(lost)
                started.append(executions.ensure_running(services.account, arn, name, payload))
                log.warning(f"Nothing was draining {instance_id}: started execution {started[-1]}")
        except Unavailable as error:
            failures.append(checks.failure(f"starting a drain of {instance_id}", error))
    return started, failures


def _lost_drain(services: Services, action: LifecycleAction, marks: Marks) -> Checkpoint | None:
    now, settings, recorded = services.clock.now(), services.settings, marks.notice(Source.HOOK)
    if recorded and not recorded.ended and recorded.is_attended(now):
        return None
    # The lifecycle state does not say whose hook waits; a heartbeat does.
    if not scaling.heartbeat(services.account, action):
        return None
    hook = scaling.describe_hook(services.account, action.group, action.hook)
    if hook and not hook.terminating:
        return None
    # An action cannot outlive its hook's global timeout, so an older notice is of another.
    oldest = now - (hook.global_seconds if hook else scaling.LONGEST_WAIT_SECONDS)
    if recorded and not recorded.ended and oldest < recorded.since <= now:
        notice = replace(recorded, attended_until=0)
    else:
        # By the minute, so that a schedule that fires twice names one execution.
        identity = f"{SWEPT}{notice_id((now // 60, recorded.id if recorded else None))}"
        notice = Notice(Source.HOOK, identity, now, now + settings.drain_timeout_seconds)
    lost = Checkpoint(action.instance_id, notice, action, settings.timeout_result, action.group)
    lifecycle = Lifecycle(lost, services)
    notice = lifecycle.with_limits(notice)
    lost = replace(lost, notice=notice, heartbeat_seconds=lifecycle.heartbeat_seconds)
    return replace(lost, deadline_at=deadline_for(notice, marks).at)
