"""Publishes drains' results and alerts, and problems with hooks, to the SNS topic."""

import json
import logging
from collections.abc import Sequence

from drainer.errors import Unavailable
from drainer.fleet.services import Services
from drainer.invocation import wording
from drainer.invocation.wording import Message
from drainer.settings import Settings
from drainer.text import plain, timestamp

log = logging.getLogger(__name__)

_ATTEMPTS = 2  # few, because the hook is completed only afterwards; boto3 retries too
_MAX_PROBLEMS = 100  # a message may have 256 kB
_WARNINGS = ("blocked", "stuck", "not_joined", "problem")


def publish_result(services: Services, result: Message) -> bool:
    """False if there is a topic, and the message did not reach it."""
    message = with_origin(services, result)
    subject = f"{result['outcome']}: {result['instance_id']} {result['node'] or ''}".strip()
    return _publish(services, f"{subject} in {message['cluster']}", message)


def publish_problems(services: Services, problems: Sequence[str]) -> None:
    fields = {"outcome": "problem", "problems": problems[:_MAX_PROBLEMS], "count": len(problems)}
    subject = f"Lifecycle hooks of {services.settings.stack_name} need attention"
    _publish(services, subject, with_origin(services, fields))


def with_origin(services: Services, fields: Message) -> Message:
    """Adds what every message has: where it comes from, when, and how severe it is."""
    settings = services.settings
    region, account = region_and_account(settings)
    return {
        "severity": severity(fields),
        "cluster": settings.cluster_name or settings.stack_name,
        "stack": settings.stack_name,
        "account": account,
        "region": region,
        "time": timestamp(services.clock.now()),
        **fields,
    }


def region_and_account(settings: Settings) -> tuple[str | None, str | None]:
    """The stack's. The topic's ARN is the last resort, since it may be another account's."""
    parts = (settings.state_machine_arn or settings.stack_id or settings.topic_arn or "").split(":")
    return (parts[3], parts[4]) if len(parts) > 4 else (None, None)


def severity(fields: Message) -> str:
    outcome = fields["outcome"]
    if outcome == "planned":  # nothing has happened
        return "info"
    # An alert stays a warning, or one outage would page twice.
    if outcome == "timed_out" or (fields.get("workloads_down_count") and outcome != "blocked"):
        return "critical"
    return "warning" if outcome in _WARNINGS or fields.get("forced") else "info"


def _publish(services: Services, subject: str, message: Message) -> bool:
    settings = services.settings
    if not settings.topic_arn:
        return True
    is_chat = settings.notification_format == "chat"
    body = json.dumps(wording.for_chat(subject, message) if is_chat else message, indent=2)
    content = {"Message": body}
    if settings.notification_format != "json-only":
        by_protocol = {"default": body, "email": wording.for_email(subject, message)}
        content = {"Message": json.dumps(by_protocol), "MessageStructure": "json"}
    attributes = {
        name: {"DataType": "String", "StringValue": message[name]}
        for name in ("outcome", "severity", "cluster")
    }
    # An alert's drain is still running, and must not wait long for SNS.
    is_alert = message["outcome"] == "blocked"
    account = services.account.briefly() if is_alert else services.account
    for _ in range(_ATTEMPTS):
        try:
            account.call(
                "sns",
                "publish",
                TopicArn=settings.topic_arn,
                Subject=plain(subject, 99),
                MessageAttributes=attributes,
                **content,
            )
            return True
        except Unavailable as error:
            noun = {"blocked": "alert", "problem": "problem"}.get(message["outcome"], "result")
            log.warning(f"The {noun} was not published: {error}")
    return False
