"""Checks that results and alarms can reach the SNS topic, without publishing anything."""

from collections.abc import Iterator

from drainer.aws import deployment
from drainer.aws.account import AwsError
from drainer.fleet.services import Services
from drainer.invocation.findings import Finding

_NAME = "topic"


def reachable(services: Services) -> Iterator[Finding]:
    if not (arn := services.settings.topic_arn):
        return
    region = services.account.region("sns")
    if arn.split(":")[3] != region:
        yield _failed(f"it is not in {region}, so nothing reaches it", f"Use a topic in {region}.")
    elif arn.endswith(".fifo"):
        yield _failed("it is a FIFO topic, which alarms cannot reach", "Use a standard topic.")
    else:
        try:
            key = deployment.topic_key(services.account, arn)
        except AwsError as error:
            if error.code != "NotFound":
                raise
            yield _failed(f"there is no topic {arn}", "Correct NotificationTopicArn.")
        else:
            yield _check_key(key, services.settings.topic_key_arn)


def _check_key(key: str, allowed_arn: str | None) -> Finding:
    if not key:
        return Finding(_NAME, True, "found")
    if key.endswith("alias/aws/sns"):
        fix = "Use a customer key that admits CloudWatch, and set NotificationTopicKeyArn."
        return _failed("it is encrypted with AWS's own key, which alarms cannot use", fix)
    # The function has no permission to resolve an alias, so any alias passes.
    is_alias = "alias/" in key
    if allowed_arn and (is_alias or allowed_arn.endswith(f"/{key.rpartition('/')[2]}")):
        return Finding(_NAME, True, f"found, under the key {key}")
    fix = "Set NotificationTopicKeyArn to that key's ARN."
    return _failed(f"it is encrypted with the key {key}, which the function may not use", fix)


def _failed(detail: str, fix: str) -> Finding:
    return Finding(_NAME, False, detail, fix)
