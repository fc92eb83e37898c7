"""Verdicts to the SNS topic."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from drainer.errors import Unavailable
from drainer.fleet.services import Services
from drainer.text import plain

log = logging.getLogger(__name__)

_ATTEMPTS = 2  # the hook waits for these, and each is retried once by boto3


def publish_verdict(services: Services, verdict: Mapping[str, Any]) -> None:
    if not (topic := services.settings.topic_arn):
        return
    outcome = verdict["outcome"]
    subject = f"{outcome}: {verdict['instance_id']} {verdict['node'] or ''}".strip()
    for _ in range(_ATTEMPTS):
        try:
            services.account.call(
                "sns",
                "publish",
                TopicArn=topic,
                Subject=plain(subject, 99),
                Message=json.dumps(verdict, indent=2),
                MessageAttributes={"outcome": {"DataType": "String", "StringValue": outcome}},
            )
            return
        except Unavailable as error:
            log.warning(f"The verdict was not published: {error}")
