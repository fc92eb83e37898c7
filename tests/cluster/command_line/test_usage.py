"""What all commands share: targets, spellings, rules, a stack's settings, colour and errors."""

import json

import pytest

from sandbox.processes import free_port


def test_a_target_is_a_name_an_ip_or_an_id_and_needs_aws_only_as_a_last_resort(scene, drainer):
    named, unclaimed = scene.host("named"), scene.host("unclaimed", provider_id="")
    assert drainer.json("plan", unclaimed.id)["node"] == "unclaimed"
    assert drainer.json("--cluster", "sandbox", "plan", "named")["node"] == "named"

    del drainer.environment["AWS_ACCESS_KEY_ID"], drainer.environment["AWS_SECRET_ACCESS_KEY"]

    for target in (named.node, named.ip, named.id):
        assert drainer.json("plan", target, "--context", "sandbox")["node"] == "named"
    assert "Name the node instead" in drainer("plan", unclaimed.id, code=1)


def test_a_terminal_gets_colour_unless_told_not_and_never_the_clusters_escapes(
    scene, host, drainer
):
    scene.apps.pod("web", host.node, annotations={"node-drainer/policy": "[bold]\x1b]0;owned\x07"})

    coloured = drainer.in_terminal("plan", host.node)[1]
    without = drainer.in_terminal("plan", host.node, NO_COLOR="1")[1]

    assert ("\x1b[32m" in coloured, "\x1b]" in coloured) == (True, False)
    assert ("\x1b" in without, "[bold]" in without) == (False, True)


def test_errors_are_one_line_with_the_right_exit_code(scene, host, drainer):
    plane = scene.box.plane
    unreachable = plane.kubeconfig("operator", f"https://127.0.0.1:{free_port()}")
    cases = [
        (["plan"], 2, "Give either TARGET or --all"),
        (["drain", host.node, "--timeout", "soon"], 2, "such as 90s or 5m"),
        (["drain", host.node, "--pod-selector", "a in b"], 2, "--pod-selector is not"),
        (["drain", host.node, "-l", "a=b"], 2, "Give either TARGET"),
        (["drain", "-l", ""], 2, "it is empty"),
        (["drain", "-l", "pool=none"], 1, "--show-labels"),
        (["drain", "--group", "none"], 1, "no Auto Scaling group"),
        (["drain", host.node, "--keep-serving=some"], 2, "--keep-serving cannot be"),
        (["extend", host.node, "--by", "0s"], 2, "a second or more"),
        (["plan", "nowhere"], 1, "kubectl get nodes"),
        (["status", "--kubeconfig", "missing"], 1, "no kubeconfig at missing"),
        (["status", "--context", "other"], 1, "with name other"),
        (["status", "--kubeconfig", unreachable], 1, "cannot reach Kubernetes"),
        (["status", "--kubeconfig", plane.kubeconfig("nobody")], 1, "Grant the permission"),
        (["check", "--stack", "other"], 1, "Check --stack"),
        (["check", "--profile", "other"], 1, "profile (other)"),
    ]
    for words, code, told in cases:
        [line] = drainer(*words, code=code).splitlines()
        assert told in line


def test_a_failing_exec_plugins_message_is_shown(scene, drainer):
    file = scene.box.plane.kubeconfig("operator")
    config = json.loads(file.read_text())
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "/bin/sh",
        "args": ["-c", "echo token has expired >&2; exit 1"],
    }
    config["users"][0]["user"] = {"exec": plugin}
    file.write_text(json.dumps(config))

    [line] = drainer("status", "--kubeconfig", file, code=1).splitlines()

    assert ("token has expired" in line, "Lambda" in line) == (True, False)


def test_kubectls_spellings_are_taken(scene, host, drainer):
    for words in ([f"node/{host.node}", "-o=json"], ["-o", "JSON", f"nodes/{host.node}"]):
        assert f'"node": "{host.node}"' in drainer("plan", *words)


def test_a_flag_given_twice_adds_up(scene, host, drainer):
    others = [scene.add_namespace("other") for _ in range(2)]
    for apps in (scene.apps, *others):
        apps.pod("web", host.node)
    flags = [word for apps in others for word in ("--skip-namespaces", apps.namespace)]

    pods = drainer.json("plan", host.node, *flags)["pods"]

    assert [pod["action"] for pod in pods] == ["evict", "skip", "skip"]


def test_every_table_names_its_cluster(scene, host, drainer, deployed):
    deployed()
    for words in (
        ["plan", host.node],
        ["plan", "--all"],
        ["status"],
        ["history"],
        ["check"],
        ["drain", host.node],
    ):
        assert "cluster sandbox" in drainer(*words), words


@pytest.mark.parametrize("terraform", ["", "by-terraform"])
def test_a_stack_gives_the_cluster_and_the_rules(scene, host, drainer, deployed, terraform):
    skipped, also = scene.add_namespace("skipped"), scene.add_namespace("waited")
    for apps in (scene.apps, skipped, also):
        apps.pod("web", host.node)
    deployed(terraform=terraform, SKIP_NAMESPACES="skipped-*")
    stack = ["--stack", terraform or "node-drainer"]
    drainer.environment["KUBECONFIG"] = "missing"

    planned = drainer.json("plan", host.node, *stack, "--skip-namespaces", also.namespace)

    assert [pod["action"] for pod in planned["pods"]] == ["evict", "skip", "skip"]
    assert drainer.json("drain", host.node, "--force", *stack)["evicted"] == 2
    assert not scene.is_excluded(host.node)
    assert drainer.json("history", *stack)["cluster"] == "sandbox"


def test_a_stack_without_an_eks_cluster_never_falls_back_on_the_current_context(
    scene, host, drainer, deployed
):
    deployed(CLUSTER_NAME="")

    assert "--context" in drainer("drain", host.node, "--stack", "node-drainer", code=1)

    assert not scene.is_cordoned(host.node)
    drainer("plan", host.node, "--stack", "node-drainer", "--context", "sandbox")
