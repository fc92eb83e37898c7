"""The function testing itself, as its own role and from its own network."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from drainer.aws import executions, scaling, target_groups
from drainer.aws.instances import describe_instances
from drainer.errors import DrainerError
from drainer.fleet.groups import names_group, our_groups
from drainer.fleet.locate import Finder
from drainer.fleet.services import Services
from drainer.function.reply import Reply, reply
from drainer.function.reporting import Reporter
from drainer.kube import permissions
from drainer.model.verdicts import Outcome
from drainer.text import counted, plain

log = logging.getLogger(__name__)

SWEEP_SECONDS = 120  # the schedule in template.yaml
_SEE_LOG = "See the function's log, and docs/troubleshooting.md."
_SAMPLE_SIZE = 3


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    fix: str = ""


def failure(name: str, error: DrainerError) -> Finding:
    return Finding(name, False, error.cause, error.fix or _SEE_LOG)


def check(services: Services, reporter: Reporter) -> Reply:
    findings = [Finding("settings", True, "valid")]
    if services.settings.dry_run:
        findings.append(
            Finding("dry run", False, "DRY_RUN is on: nothing is drained", "Unset DryRun.")
        )
    try:
        groups: list[scaling.Group] | None = our_groups(services)
    except DrainerError as error:
        groups = None
        findings.append(failure("groups", error))
    return answer([*findings, *run(services, groups, thorough=True)], reporter)


def answer(findings: Sequence[Finding], reporter: Reporter) -> Reply:
    failed = report(findings, reporter)
    return reply(Outcome.CHECKED, ok=not failed, checks=[asdict(each) for each in findings])


def report(findings: Sequence[Finding], reporter: Reporter) -> list[dict[str, object]]:
    failed = [finding for finding in findings if not finding.ok]
    for finding in failed:
        log.error(f"Check failed: {finding.name}: {finding.detail}", extra={"fix": finding.fix})
    reporter.count("FailedChecks", len(failed))
    return [asdict(finding) for finding in failed]


def run(
    services: Services, groups: Sequence[scaling.Group] | None, *, thorough: bool
) -> list[Finding]:
    findings: list[Finding] = []

    def attempt(name: str, checks: Iterator[Finding]) -> bool:
        try:
            findings.extend(checks)
        except DrainerError as error:
            findings.append(failure(name, error))
            return False
        return True

    reached = attempt("cluster", _access(services, thorough=thorough))
    if groups is not None:
        findings += _missing_groups(services, groups, thorough=thorough)
    finder = Finder(services.cluster)
    for group in groups or ():
        if thorough:
            attempt(f"hook on {group.name}", _hook(services, group))
        if reached:
            attempt(f"nodes of {group.name}", _nodes(services, finder, group, thorough=thorough))
    if thorough:
        attempt("state machine", _state_machine(services))
        attempt("target groups", _target_groups(services))
    return findings


def _access(services: Services, *, thorough: bool) -> Iterator[Finding]:
    policy, cluster = services.settings.policy, services.cluster
    needed = {
        permissions.BASE: True,
        permissions.DELETE: policy.delete_on_deadline,
        permissions.SURGE: policy.surge,
    }
    asked = [
        (file, each)
        for file, wanted in needed.items()
        if wanted
        for each in permissions.GRANTED_BY[file]
    ]
    allowed = {permission: cluster.allows(permission) for _, permission in asked}
    yield Finding("cluster", True, "reached, and authenticated")
    for file, permission in asked:
        name = f"permission to {permission}"
        if allowed[permission]:
            yield Finding(name, True, "granted")
        elif file != permissions.SURGE:
            fix = f"Apply {file}, and map the function's role to the group node-drainer."
            yield Finding(name, False, "not granted", fix)
        elif thorough:  # it may be granted for single namespaces, and those are costly to find
            namespaces = sorted({budget.namespace for budget in cluster.budgets()})
            granted = [
                namespace for namespace in namespaces if cluster.allows(permission, namespace)
            ]
            if granted:
                yield Finding(name, True, plain(f"granted in {', '.join(granted)}"))
            else:
                fix = f"Run `kubectl apply -f {file}`, or bind its role in single namespaces."
                yield Finding(name, False, "not granted in any namespace that has a budget", fix)


def _missing_groups(
    services: Services, groups: Sequence[scaling.Group], *, thorough: bool
) -> Iterator[Finding]:
    for pattern in services.settings.groups:
        # A wildcard may match nothing between two node groups' lives; that is no alarm.
        if (thorough or not pattern.endswith("*")) and not any(
            names_group(pattern, g.name) for g in groups
        ):
            yield Finding(
                f"group {pattern}", False, "there is no such group", "Correct AutoScalingGroups."
            )


def _hook(services: Services, group: scaling.Group) -> Iterator[Finding]:
    settings, name = services.settings, f"hook on {group.name}"
    hook = scaling.describe_hook(services.account, group.name, settings.hook_name)
    if hook is None or not hook.terminating:
        detail = f"there is no termination hook named {settings.hook_name}"
        yield Finding(name, False, detail, "Deploy with CreateHooks=true, or create it.")
        return
    yield Finding(
        name, True, f"heartbeat timeout {hook.heartbeat_seconds} s, then {hook.default_result}"
    )
    if hook.heartbeat_seconds <= SWEEP_SECONDS:
        detail = f"it would time out before a sweep, every {SWEEP_SECONDS} s, finds a lost event"
        yield Finding(name, False, detail, "Raise the heartbeat timeout to 300 s or more.")
    if hook.global_seconds < settings.drain_timeout_seconds:
        detail = f"it ends after {hook.global_seconds} s, before DRAIN_TIMEOUT_SECONDS"
        yield Finding(
            name, False, detail, "Raise the heartbeat timeout to a hundredth of the drain timeout."
        )
    if hook.default_result != settings.timeout_result:
        detail = f"DefaultResult is {hook.default_result}, TIMEOUT_RESULT {settings.timeout_result}"
        yield Finding(name, False, detail, "Give them the same value.")


def _nodes(
    services: Services, finder: Finder, group: scaling.Group, *, thorough: bool
) -> Iterator[Finding]:
    name = f"nodes of {group.name}"
    ids = [instance for instance, state in group.states.items() if state == "InService"]
    instances = list(describe_instances(services.account, ids).values())
    if thorough:
        missing = [instance.id for instance in instances if not finder.by_scan(instance)]
    else:
        found = any(map(finder.by_name, instances[:_SAMPLE_SIZE])) or any(
            map(finder.by_scan, instances)
        )
        missing = [] if found else ids
    if not missing:
        yield Finding(name, True, f"{counted(len(ids), 'instance')} in service, each with a node")
    elif len(missing) == len(ids):
        fix = "Check that the group belongs to this cluster, and that its instances join it."
        yield Finding(
            name, False, f"none of its {counted(len(ids), 'instance')} maps to a node", fix
        )
    else:
        fix = "If they are not just starting, check why they have not joined the cluster."
        yield Finding(name, False, plain(f"no node for {', '.join(missing)}"), fix)


def _state_machine(services: Services) -> Iterator[Finding]:
    if arn := services.settings.state_machine_arn:
        running = executions.running_names(services.account, arn)
        yield Finding(
            "state machine", True, f"reached, with {counted(len(running), 'execution')} running"
        )


def _target_groups(services: Services) -> Iterator[Finding]:
    settings = services.settings
    if settings.wait_for_target_groups:
        arns = target_groups.cluster_target_groups(services.account, settings.cluster_name)
        yield Finding("target groups", True, f"readable; {len(arns)} are the cluster's")
