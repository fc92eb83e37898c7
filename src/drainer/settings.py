"""Environment variables to validated Settings. A bad value is refused by name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from drainer.errors import BadInput
from drainer.model.notice import LONGEST_HOOK_SECONDS
from drainer.model.policy import Policy
from drainer.model.selector import Selector, parse_selector
from drainer.text import quoted

MAX_GROUPS = 25  # their ARNs must fit in the size that IAM allows a role's policies
PLACEHOLDER_GROUP = "REPLACE-ME"  # the template's default, which `sam local` passes on
LAUNCH_SUFFIX = "-launch"
_MAX_HOOK_NAME = 255
_MAX_VALUE_LENGTH = 4096  # all that Lambda allows for the whole environment

_GROUP = (r"[^\x00-\x1f:*\"'\[\]]{1,255}\*?|\*", "group names, each of which may end in *")
_TAG = (r"[-\w.:/+@ ]{1,128}(=[-\w.:/+@= ]{1,256})?", "tags as key or key=value")
_ANNOTATION = (r"([-a-z0-9.]+/)?[-\w.]+ *= *[^\x00-\x1f\"'=]+", "annotations as key=value")
_NAMESPACE = (r"[-a-z0-9*?\[\]!]{1,253}", "namespace names or globs, in lower case")

Tag = tuple[str, str | None]  # key and value; a value of None matches any


@dataclass(frozen=True)
class Settings:
    cluster_name: str | None = None
    kubeconfig: str | None = None
    kubeconfig_in_s3: tuple[str, str] | None = None
    groups: tuple[str, ...] = ()
    group_tags: tuple[Tag, ...] = ()
    hook_name: str = "node-drainer"
    attach_hooks: bool = False
    heartbeat_timeout_seconds: int = 600
    stack_name: str = "node-drainer"
    stack_id: str | None = None  # None under Terraform
    sweep_target: str | None = None  # RULE/ID; Terraform deletes it before it changes hooks
    state_machine_arn: str | None = None
    topic_arn: str | None = None
    topic_key_arn: str | None = None
    notification_format: str = "json"
    alert_after_seconds: int = 300
    drain_timeout_seconds: int = 3600
    handoff_after_seconds: int = 60
    timeout_result: str = "CONTINUE"
    on_rebalance: str = "ignore"
    on_maintenance: str = "ignore"
    after_shutdown: str = "leave"
    wait_for_target_groups: bool = False
    wait_for_new_nodes: bool = False
    new_node_timeout_seconds: int = 600
    dry_run: bool = False
    local: bool = False  # under `sam local`
    policy: Policy = field(default_factory=Policy)

    @property
    def launch_hook_name(self) -> str:
        return self.hook_name + LAUNCH_SUFFIX

    @property
    def hook_names(self) -> tuple[str, ...]:
        """The hooks that each managed group should have."""
        return hook_names(self.hook_name, with_launch=self.wait_for_new_nodes)


def hook_names(name: str, *, with_launch: bool) -> tuple[str, ...]:
    return (name, name + LAUNCH_SUFFIX) if with_launch else (name,)


def read_settings(environ: Mapping[str, str]) -> Settings:
    read, default = _Reader(environ), Settings()
    local = (read.text("AWS_SAM_LOCAL") or "false").lower() not in ("false", "0")
    groups = read_groups(environ, "AUTO_SCALING_GROUPS")
    tags = read_tags(environ, "GROUP_TAGS")
    cluster = read.matching(
        "CLUSTER_NAME", r"[0-9A-Za-z][-\w]{0,99}", "an EKS cluster's name, not its ARN"
    )
    # `sam local` passes on the template's default, which the sample events' groups lack.
    has_sample_groups = local and tags == cluster_tags(cluster)
    machine = (
        read.matching("STATE_MACHINE_ARN", r"arn:.+", "a state machine's ARN")
        if not local
        else None
    )
    topic = read.matching("NOTIFICATION_TOPIC_ARN", r"arn:[^:]+:sns:.+", "an SNS topic's ARN")
    hook_name = read_hook_name(environ, "LIFECYCLE_HOOK_NAME") or default.hook_name
    waits_for_new_nodes = read_flag(environ, "WAIT_FOR_NEW_NODES")
    if waits_for_new_nodes and len(hook_name) > (most := _MAX_HOOK_NAME - len(LAUNCH_SUFFIX)):
        raise BadInput(f"LIFECYCLE_HOOK_NAME may have {most} characters with WAIT_FOR_NEW_NODES")
    return Settings(
        cluster_name=cluster,
        kubeconfig=read.text("KUBECONFIG"),
        kubeconfig_in_s3=_kubeconfig_in_s3(read),
        groups=() if local and groups == (PLACEHOLDER_GROUP,) else groups,
        group_tags=() if has_sample_groups else tags,
        hook_name=hook_name,
        attach_hooks=read.flag("ATTACH_HOOKS", default=False),
        heartbeat_timeout_seconds=read.seconds(
            "HEARTBEAT_TIMEOUT_SECONDS", default.heartbeat_timeout_seconds, 30, 7200
        ),
        stack_name=read_stack_name(environ),
        stack_id=None if local else read.matching("STACK_ID", r"arn:.+", "a stack's ARN"),
        sweep_target=read.matching("SWEEP_TARGET", r"[-\w.]+/[-\w.]+", "a rule's name/target's id"),
        state_machine_arn=machine,
        topic_arn=topic,
        topic_key_arn=read.matching(
            "NOTIFICATION_TOPIC_KEY_ARN", r"arn:[^:]+:kms:.+", "a KMS key's ARN"
        ),
        notification_format=read.choice("NOTIFICATION_FORMAT", "json", "json-only", "chat"),
        alert_after_seconds=read.seconds(
            "ALERT_AFTER_SECONDS", default.alert_after_seconds, 0, LONGEST_HOOK_SECONDS
        ),
        drain_timeout_seconds=read.seconds(
            "DRAIN_TIMEOUT_SECONDS", default.drain_timeout_seconds, 1, LONGEST_HOOK_SECONDS
        ),
        handoff_after_seconds=read.seconds(
            "HANDOFF_AFTER_SECONDS", default.handoff_after_seconds, 0, LONGEST_HOOK_SECONDS
        ),
        timeout_result=read.choice("TIMEOUT_RESULT", "CONTINUE", "ABANDON"),
        on_rebalance=read.choice("ON_REBALANCE", "ignore", "cordon", "drain"),
        on_maintenance=read.choice("ON_MAINTENANCE", "ignore", "cordon", "drain", "replace"),
        after_shutdown=read.choice("AFTER_SHUTDOWN", "leave", "taint"),
        wait_for_target_groups=read.flag("WAIT_FOR_TARGET_GROUPS", default=False),
        wait_for_new_nodes=waits_for_new_nodes,
        new_node_timeout_seconds=read.seconds(
            "NEW_NODE_TIMEOUT_SECONDS", default.new_node_timeout_seconds, 1, 7200
        ),
        dry_run=read.flag("DRY_RUN", default=local),
        local=local,
        policy=read_policy(environ),
    )


def settings_in_force(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that are settings and are set, valid or not, as the function received them."""
    names: set[str] = set()

    class Recorder(dict[str, str]):
        def get(self, name: str, default: Any = None, /) -> Any:
            names.add(name)
            return default

    read_settings(Recorder())
    return {
        name: environ[name]
        for name in sorted(names)
        if environ.get(name) and not name.startswith("AWS_")
    }


def cluster_tags(cluster: str | None) -> tuple[Tag, ...]:
    """The tags of a stack that was given neither group names nor tags."""
    return (f"kubernetes.io/cluster/{cluster}", None), ("eks:cluster-name", cluster)


def read_groups(source: Mapping[str, str], name: str) -> tuple[str, ...]:
    groups = _Reader(source).items(name, *_GROUP)
    if len(groups) > MAX_GROUPS:
        cause = f"{name} may list {MAX_GROUPS} groups, not {len(groups)}"
        raise BadInput(cause, fix="Find them by tag, which has no limit, or use a trailing *.")
    return groups


def read_tags(source: Mapping[str, str], name: str) -> tuple[Tag, ...]:
    pairs = (item.partition("=") for item in _Reader(source).items(name, *_TAG))
    return tuple((key.strip(), value.strip() or None) for key, _, value in pairs)


def read_flag(source: Mapping[str, str], name: str) -> bool:
    return _Reader(source).flag(name, default=False)


def read_hook_name(source: Mapping[str, str], name: str) -> str | None:
    return _Reader(source).matching(name, r"[-\w/]{1,255}", "letters, digits, -, _ and /")


def read_stack_name(environ: Mapping[str, str]) -> str:
    """The name that this deployment writes into its hooks, to recognize them later."""
    read = _Reader(environ)
    given = read.matching("STACK_NAME", r"[-\w.]{1,255}", "letters, digits, -, _ and .")
    return given or read.text("AWS_LAMBDA_FUNCTION_NAME") or Settings.stack_name


def read_policy(environ: Mapping[str, str]) -> Policy:
    read = _Reader(environ)
    pairs = (item.partition("=") for item in read.items("WAIT_ANNOTATIONS", *_ANNOTATION))
    parallel = read.matching("MAX_PARALLEL_DRAINS", r"[1-9]\d{0,3}", "a number from 1 to 9999")
    return Policy(
        selector=read.selector("POD_SELECTOR"),
        skip_namespaces=read.items("SKIP_NAMESPACES", *_NAMESPACE),
        wait_namespaces=read.items("WAIT_NAMESPACES", *_NAMESPACE),
        wait_for_jobs=read.choice("RUNNING_JOBS", "evict", "wait") == "wait",
        delete_on_deadline=read.choice("ON_DEADLINE", "leave", "delete") == "delete",
        wait_annotations=tuple((key.strip(), value.strip()) for key, _, value in pairs),
        keep_serving=read.flag("KEEP_SERVING", default=True),
        keep_serving_seconds=read.seconds(
            "KEEP_SERVING_SECONDS", Policy.keep_serving_seconds, 0, LONGEST_HOOK_SECONDS
        ),
        replace_first=read.flag("REPLACE_FIRST", default=True),
        min_ready_seconds=read.seconds("MIN_READY_SECONDS", 0, 0, 3600),
        max_parallel=int(parallel) if parallel else None,
        exclude_from_load_balancers=read.flag("EXCLUDE_FROM_LOAD_BALANCERS", default=True),
    )


def _kubeconfig_in_s3(read: "_Reader") -> tuple[str, str] | None:
    bucket = read.matching("KUBE_CONFIG_BUCKET", r"[-\w.]{3,255}", "a bucket's name, without s3://")
    key = read.text("KUBE_CONFIG_OBJECT")
    if bucket and key:
        return bucket, key
    if bucket or key:
        raise BadInput("KUBE_CONFIG_BUCKET and KUBE_CONFIG_OBJECT must be set together")
    return None


@dataclass(frozen=True)
class _Reader:
    environ: Mapping[str, str]

    def text(self, name: str) -> str | None:
        value = self.environ.get(name, "")
        if len(value) > _MAX_VALUE_LENGTH:
            raise BadInput(f"{name} may have {_MAX_VALUE_LENGTH} characters, not {len(value)}")
        return value.strip() or None

    def matching(self, name: str, pattern: str, allowed: str) -> str | None:
        value = self.text(name)
        if value and not re.fullmatch(pattern, value, re.ASCII):
            raise _refusal(name, value, allowed)
        return value

    def items(self, name: str, pattern: str, allowed: str) -> tuple[str, ...]:
        value = self.text(name) or ""
        items = tuple(dict.fromkeys(item for each in value.split(",") if (item := each.strip())))
        for item in items or filter(None, [value]):  # commas alone must not mean "any group"
            if not items or not re.fullmatch(pattern, item):
                raise _refusal(name, item, f"{allowed}, separated by commas")
        return items

    def seconds(self, name: str, default: int, least: int, most: int) -> int:
        allowed = f"a whole number of seconds from {least} to {most}"
        value = self.matching(name, r"\d{1,9}", allowed)
        if value and not least <= int(value) <= most:
            raise _refusal(name, value, allowed)
        return int(value or default)

    def choice(self, name: str, *choices: str) -> str:
        """The first choice is the default."""
        value = self.text(name) or choices[0]
        for choice in choices:
            if choice.lower() == value.lower():
                return choice
        raise _refusal(name, value, " or ".join(choices))

    def flag(self, name: str, *, default: bool) -> bool:
        return self.choice(name, "true", "false") == "true" if self.text(name) else default

    def selector(self, name: str) -> Selector:
        text = self.text(name) or ""
        try:
            return parse_selector(text)
        except BadInput as error:
            raise BadInput(
                f"{name} is not a label selector: {error.cause}", fix=error.fix
            ) from None


def _refusal(name: str, value: str, allowed: str) -> BadInput:
    return BadInput(f"{name} cannot be {quoted(value)}: it takes {allowed}")
