"""Auto Scaling: groups, hooks and lifecycle actions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from drainer.aws.account import Account, AwsError, Json
from drainer.model.checkpoint import LifecycleAction

TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"
STAYING = ("Pending", "InService")  # how the states of those that count as capacity begin
LONGEST_WAIT_SECONDS = 48 * 3600
_NEXT = ("NextToken", "NextToken")


@dataclass(frozen=True)
class Hook:
    terminating: bool
    heartbeat_seconds: int
    global_seconds: int
    default_result: str


@dataclass(frozen=True)
class Group:
    name: str
    states: Mapping[str, str]  # lifecycle state by instance id
    retains: bool = False  # keeps an instance whose hook is abandoned
    has_warm_pool: bool = False
    is_short: bool = False  # of its desired capacity


def heartbeat(account: Account, action: LifecycleAction) -> bool:
    """False when the action is already over."""
    return _act(account, "record_lifecycle_action_heartbeat", action)


def complete(account: Account, action: LifecycleAction, result: str) -> bool:
    """False when the action was already over."""
    return _act(account, "complete_lifecycle_action", action, LifecycleActionResult=result)


def _act(account: Account, operation: str, action: LifecycleAction, **parameters: str) -> bool:
    if action.token:
        parameters["LifecycleActionToken"] = action.token
    try:
        account.call(
            "autoscaling",
            operation,
            AutoScalingGroupName=action.group,
            LifecycleHookName=action.hook,
            InstanceId=action.instance_id,
            **parameters,
        )
    except AwsError as error:
        if (
            error.code == "ValidationError"
            and "no active lifecycle action" in error.message.lower()
        ):
            return False
        raise
    return True


def describe_hook(account: Account, group: str, name: str) -> Hook | None:
    answer = account.call("autoscaling", "describe_lifecycle_hooks", AutoScalingGroupName=group)
    for raw in answer.get("LifecycleHooks", ()):
        if raw["LifecycleHookName"] == name:
            seconds = raw.get("HeartbeatTimeout", 3600)
            return Hook(
                terminating=raw.get("LifecycleTransition") == TERMINATING,
                heartbeat_seconds=seconds,
                global_seconds=raw.get("GlobalTimeout") or min(100 * seconds, LONGEST_WAIT_SECONDS),
                default_result=raw.get("DefaultResult", "ABANDON"),
            )
    return None


def describe_groups(account: Account, names: Sequence[str]) -> list[Group]:
    """With no names, every group of the account."""
    pages = account.pages(
        "autoscaling",
        "describe_auto_scaling_groups",
        _NEXT,
        AutoScalingGroupNames=list(names),
        MaxRecords=100,
    )
    return [_group(raw) for page in pages for raw in page["AutoScalingGroups"]]


def _group(raw: Json) -> Group:
    triggers = raw.get("InstanceLifecyclePolicy", {}).get("RetentionTriggers", {})
    capacity = sum(
        int(each.get("WeightedCapacity") or 1)
        for each in raw.get("Instances", ())
        if each["LifecycleState"].startswith(STAYING)
    )
    return Group(
        name=raw["AutoScalingGroupName"],
        states=_states(raw),
        retains=triggers.get("TerminateHookAbandon", "").lower() == "retain",
        has_warm_pool=bool(raw.get("WarmPoolConfiguration")),
        is_short=capacity < raw.get("DesiredCapacity", 0),
    )


def warm_pool_states(account: Account, group: str) -> dict[str, str]:
    pages = account.pages("autoscaling", "describe_warm_pool", _NEXT, AutoScalingGroupName=group)
    return {instance: state for page in pages for instance, state in _states(page).items()}


def _states(raw: Json) -> dict[str, str]:
    return {each["InstanceId"]: each["LifecycleState"] for each in raw.get("Instances", ())}


def group_of(account: Account, instance_id: str) -> str | None:
    answer = account.call(
        "autoscaling", "describe_auto_scaling_instances", InstanceIds=[instance_id]
    )
    members = answer["AutoScalingInstances"]
    return next(
        (m["AutoScalingGroupName"] for m in members if m["InstanceId"] == instance_id), None
    )
