"""Options that several commands share, and what they connect to."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import click

from drainer.aws import access
from drainer.aws.account import Account
from drainer.clock import Allowance, Clock
from drainer.errors import BadInput
from drainer.kube import connection
from drainer.kube.cluster import KubeCluster
from drainer.kube.transport import Transport
from drainer.model.policy import Policy
from drainer.settings import read_policy

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Options:
    kubeconfig: str | None = None
    context: str | None = None
    cluster_name: str | None = None
    profile: str | None = None
    region: str | None = None
    output: str = "table"
    rules: dict[str, str] = field(default_factory=dict)  # under the function's names for them
    clock: Clock = field(default_factory=Clock)

    @cached_property
    def account(self) -> Account:
        return Account(Allowance(self.clock), self.profile, self.region)

    @cached_property
    def cluster(self) -> KubeCluster:
        if self.cluster_name and (self.kubeconfig or self.context):
            raise click.UsageError("--cluster cannot be used with --kubeconfig or --context")
        return KubeCluster(Transport(self._connect, Allowance(self.clock)))

    @property
    def policy(self) -> Policy:
        # `kubectl uncordon` would leave the load balancer label behind, so it is opt-in here.
        policy = read_policy(
            {"EXCLUDE_FROM_LOAD_BALANCERS": "false", "KEEP_SERVING": "false", **self.rules}
        )
        return replace(policy, selector_beats_annotation=True)

    def _connect(self) -> connection.Connection:
        if name := self.cluster_name:
            token = access.EksToken(self.account, name, self.clock)
            return connection.from_endpoint(*access.eks_endpoint(self.account, name), token)
        return connection.from_kubeconfig_file(
            self.kubeconfig or os.environ.get("KUBECONFIG"), self.context
        )


def _keep(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        setattr(context.obj, str(parameter.name), value)


def _rule(flag: str, setting: str, **details: Any) -> Callable[[F], F]:
    def keep(context: click.Context, _: click.Parameter, value: object) -> None:
        if value:
            try:
                read_policy({setting: str(value)})
            except BadInput as error:
                raise click.UsageError(str(error).replace(setting, flag, 1), context) from None
            context.obj.rules[setting] = str(value)

    return click.option(flag, callback=keep, expose_value=False, **details)


def _all_of(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _common(*names: str, **details: Any) -> Callable[[F], F]:
    return click.option(*names, callback=_keep, expose_value=False, **details)


# As with kubectl, these go before or after the command.
common_options = _all_of(
    _common("--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, then ~/.kube/config."),
    _common("--context", metavar="NAME", help="A context of the kubeconfig."),
    _common(
        "--cluster", "cluster_name", metavar="NAME", help="An EKS cluster, with no kubeconfig."
    ),
    _common("--profile", metavar="NAME", help="The AWS profile."),
    _common("--region", metavar="NAME", help="The AWS region."),
    _common("-o", "--output", type=click.Choice(["table", "json"]), help="Default: table."),
)

rule_options = _all_of(
    _rule("--pod-selector", "POD_SELECTOR", metavar="SELECTOR", help="Skip all other pods."),
    _rule("--running-jobs", "RUNNING_JOBS", metavar="[evict|wait]", help="Default: evict."),
    _rule("--wait-namespaces", "WAIT_NAMESPACES", metavar="GLOBS", help="Let their pods finish."),
    _rule("--skip-namespaces", "SKIP_NAMESPACES", metavar="GLOBS", help="Leave their pods alone."),
    _rule("--surge", "SURGE", is_flag=True, help="Replace a blocked single replica first."),
)

exclusion_option: Callable[[Any], Any] = _rule(
    "--exclude-from-load-balancers",
    "EXCLUDE_FROM_LOAD_BALANCERS",
    is_flag=True,
    help="Set the exclusion label, which `kubectl uncordon` does not remove.",
)
