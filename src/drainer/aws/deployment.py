"""The function's own stack and topic, seen from the function."""

from drainer.aws.account import Account


def is_changing(account: Account, stack_id: str) -> bool:
    """Whether CloudFormation is at work on it, or has deleted it."""
    stack = account.call("cloudformation", "describe_stacks", StackName=stack_id)["Stacks"][0]
    status: str = stack["StackStatus"]
    return status.endswith("_IN_PROGRESS") or status.startswith("DELETE_")


def topic_key(account: Account, topic_arn: str) -> str:
    """Its id, ARN or alias. Empty for a topic that is not encrypted."""
    attributes = account.call("sns", "get_topic_attributes", TopicArn=topic_arn)["Attributes"]
    return str(attributes.get("KmsMasterKeyId", ""))
