"""What one invocation works with, and how it is wired to the real Kubernetes and AWS."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from random import Random

from drainer.aws import access
from drainer.aws.account import Account
from drainer.clock import Allowance, Clock
from drainer.errors import BadInput
from drainer.kube import connection
from drainer.kube.cluster import KubeCluster
from drainer.kube.transport import Transport
from drainer.settings import Settings


@dataclass(frozen=True)
class Timetable:
    """How an invocation's last seconds are shared out."""

    work_until: float
    kubernetes_until: float
    aws_until: float  # the last, so that a hanging API server cannot prevent a hand-off

    @staticmethod
    def of(now: float, left_seconds: float) -> "Timetable":
        ends_at, reserve = now + left_seconds, min(10, 0.4 * left_seconds)
        return Timetable(ends_at - reserve, ends_at - 0.7 * reserve, ends_at - 0.1 * reserve)


@dataclass(frozen=True)
class Services:
    settings: Settings
    account: Account
    cluster: KubeCluster
    clock: Clock
    timetable: Timetable
    random: Random = field(default_factory=Random)


@contextmanager
def open_services(settings: Settings, clock: Clock, timetable: Timetable) -> Iterator[Services]:
    """Nothing is called until it is needed."""
    account = Account(Allowance(clock, timetable.aws_until))
    allowance = Allowance(clock, timetable.kubernetes_until)
    with closing(Transport(lambda: connect(settings, account, clock), allowance)) as transport:
        yield Services(settings, account, KubeCluster(transport), clock, timetable)


def connect(settings: Settings, account: Account, clock: Clock) -> connection.Connection:
    name = settings.cluster_name
    token = access.EksToken(account, name, clock) if name else None
    if settings.kubeconfig:
        return connection.from_kubeconfig_file(settings.kubeconfig, token=token)
    if place := settings.kubeconfig_in_s3:
        content = access.read_object(account, *place)
        return connection.from_kubeconfig({f"s3://{'/'.join(place)}": content}, token=token)
    if name and token:
        return connection.from_endpoint(*access.eks_endpoint(account, name), token)
    raise BadInput(
        "no cluster is set",
        fix="Set CLUSTER_NAME, KUBECONFIG, or KUBE_CONFIG_BUCKET and KUBE_CONFIG_OBJECT.",
    )
