"""The schedule: finds drains that were lost, instances that came back, and broken access."""

import logging

from drainer.errors import DrainerError, Unavailable
from drainer.fleet.groups import our_groups
from drainer.fleet.services import Services
from drainer.function.reply import Reply, reply
from drainer.function.reporting import Reporter
from drainer.model.verdicts import Outcome
from drainer.sweep import back_in_service, checks
from drainer.sweep.lost_drains import start_lost_drains, waiting_instances

log = logging.getLogger(__name__)


def sweep(services: Services, reporter: Reporter) -> Reply:
    """One part's failure does not stop the others: lost drains are found without Kubernetes."""
    try:
        marked = list(services.cluster.nodes(marked=True))
    except DrainerError as error:
        log.warning(f"Sweeping without the nodes' marks: {error}")
        marked = []
    try:
        groups = our_groups(services)
    except Unavailable as error:
        checks.report([checks.failure("groups", error)], reporter)
        raise
    if services.settings.dry_run:
        waiting = [instance for group in groups for instance in waiting_instances(services, group)]
        return reply(Outcome.PLANNED, waiting=waiting)
    started, findings = start_lost_drains(services, groups, marked)
    reporter.count("DrainsRecovered", len(started))
    try:
        restored = back_in_service.restore(services, marked, groups)
    except Unavailable as error:
        restored = []
        findings.append(checks.failure("restoring nodes", error))
    findings += checks.run(services, groups, thorough=False)
    failed = checks.report(findings, reporter)
    return reply(Outcome.DISPATCHED, executions=started, restored=restored, failed_checks=failed)
