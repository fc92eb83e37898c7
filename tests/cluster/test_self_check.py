"""What `check` says of the topic, the kubeconfig and permissions that may be missing."""

import pytest

from drainer.kube.permissions import OPTIONAL
from sandbox.authenticator import FUNCTION_USER

KEY = "arn:aws:kms:us-east-1:123456789012:key/1234abcd"
TOPIC = "arn:aws:sns:us-east-1:123456789012:alarms"


def findings(scene, **settings):
    reply = scene.invoke({"drainer": "check"}, **settings)
    return {c["name"]: (c["ok"], f"{c['detail']}. {c['fix']}") for c in reply["checks"]}


@pytest.mark.parametrize(
    ("arn", "key", "allowed", "ok", "told"),
    [
        (TOPIC, "", "", True, "found"),
        (TOPIC, "1234abcd", KEY, True, "under the key"),
        (TOPIC, "alias/ours", KEY, True, "under the key"),
        (TOPIC, KEY, "", False, "Set NotificationTopicKeyArn"),
        (TOPIC, f"{KEY}ef", KEY, False, "Set NotificationTopicKeyArn"),
        (TOPIC, "alias/aws/sns", KEY, False, "alarms cannot use"),
        (f"{TOPIC}-typo", "", "", False, "there is no topic"),
        (f"{TOPIC}.fifo", "", "", False, "FIFO"),
        (TOPIC.replace("us-east-1", "eu-west-1"), "", "", False, "not in us-east-1"),
    ],
)
def test_the_topic(scene, arn, key, allowed, ok, told):
    attributes = {"KmsMasterKeyId": key} if key else {}
    scene.aws.client("sns").create_topic(Name="alarms", Attributes=attributes)

    found = findings(scene, NOTIFICATION_TOPIC_ARN=arn, NOTIFICATION_TOPIC_KEY_ARN=allowed)

    assert found["topic"][0] is ok
    assert told in found["topic"][1]
    assert scene.aws.count("sns:Publish") == 0


def test_a_mistyped_kubeconfig_key_is_not_blamed_on_iam(scene):
    scene.aws.client("s3").create_bucket(Bucket="configs")

    ok, told = findings(scene, KUBE_CONFIG_BUCKET="configs", KUBE_CONFIG_OBJECT="tpyo")["cluster"]

    assert (ok, "IAM" in told) == (False, False)
    assert "s3://configs/tpyo" in told
    assert "Check KubeConfigObject" in told


@pytest.mark.usefixtures("first_rbac")
def test_the_first_releases_permissions_pass_and_check_says_what_more_would_give(scene, host):
    found = findings(scene)

    assert (all(ok for ok, _ in found.values()), scene.sweep()["failed_checks"]) == (True, [])
    assert OPTIONAL
    for permission, gain in OPTIONAL.items():
        assert found[f"permission to {permission}"][1].endswith(f"{gain}. Apply k8s/rbac.yaml.")


def test_surging_everything_may_be_granted_in_a_namespace_that_has_no_budget(scene, host):
    scene.apps.deployment("web")
    here = ["-n", scene.apps.namespace]
    scene.kubectl("create", "role", "surge", *here, "--verb=patch", "--resource=deployments.apps")
    scene.kubectl(
        "create", "rolebinding", "surge", *here, "--role=surge", f"--user={FUNCTION_USER}"
    )
    name = "permission to patch deployments"

    assert findings(scene, SURGE="all")[name] == (True, f"granted in {scene.apps.namespace}. ")
    assert findings(scene, SURGE="true")[name][0] is False
