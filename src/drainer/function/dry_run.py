"""What a drain would wait for, and what it would skip. Changes nothing."""

import logging
from dataclasses import replace

from drainer.drain.narration import summary
from drainer.drain.plan import plan
from drainer.fleet.groups import membership
from drainer.fleet.instance import InstanceView
from drainer.fleet.services import Services
from drainer.function.reply import Reply, listed, reply_from
from drainer.model.checkpoint import Checkpoint
from drainer.model.verdicts import Action, Outcome, Status

log = logging.getLogger(__name__)


def dry_run(start: Checkpoint, services: Services) -> Reply:
    instance = InstanceView(services, start.instance_id, start.node)
    is_ours = membership(services, start.instance_id, start.named_group).is_ours
    node = instance.locate() if is_ours else None
    policy, clock = services.settings.policy, services.clock
    verdicts = plan(services.cluster, node, policy, clock) if node else []
    skipped = [verdict for verdict in verdicts if verdict.action is Action.SKIP]
    remaining = [verdict for verdict in verdicts if verdict.action is not Action.SKIP]
    status = Status(Outcome.PLANNED if is_ours else Outcome.IGNORED, remaining)
    if is_ours:
        log.info(f"Dry run: {summary(status) or ('nothing to evict' if node else 'no node found')}")
    answer = reply_from(replace(start, node=instance.ref, status=status))
    return {**answer, "skipped": listed(skipped), "skipped_count": len(skipped)}
