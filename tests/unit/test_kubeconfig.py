"""Kubeconfigs as editors save them, and as they go wrong."""

import json
import sys
from pathlib import Path

import pytest

from drainer.errors import BadInput, Unavailable
from drainer.kube.connection import from_kubeconfig, from_kubeconfig_file
from sandbox import pki

CONFIG = """\
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1/"}}]
users:
  - name: a
    user:
      token: hunter2
"""


def load(content):
    return from_kubeconfig({"config": content})


def test_of_several_files_the_first_wins_as_for_kubectl(tmp_path):
    (tmp_path / "first").write_text(CONFIG)
    (tmp_path / "second").write_text(CONFIG.replace(": a", ": b").replace(":1/", ":2/"))
    paths = ":".join(str(tmp_path / name) for name in ("missing", "first", "second"))

    assert from_kubeconfig_file(paths).host == "https://127.0.0.1:1"
    assert from_kubeconfig_file(paths, "b").host == "https://127.0.0.1:2"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_windows_saves_is_read(encoding):
    connection = load(CONFIG.replace("\n", "\r\n").encode(encoding))
    assert (connection.host, connection.authorization()) == (
        "https://127.0.0.1:1",
        "Bearer hunter2",
    )


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (CONFIG, "", "cannot use the kubeconfig"),
        (CONFIG, "just some text", "fields of a kubeconfig"),
        ("token: hunter2", "token: [hunter2", "not valid YAML at line"),
        ("current-context: a", "current-context: b", "with name b"),
        ("server", "sever", "has no server"),
        (
            "{server",
            "{certificate-authority-data: aGk=, server",
            "certificate or key cannot be read",
        ),
        *(
            ("{server", f"{{proxy-url: {url}, server", "proxy's URL is not valid. Write proxy-url")
            for url in (
                "'ftp://me:hunter2@127.0.0.1'",
                "'socks5://me:hunter2@127.0.0.1:port'",
                "'http://me:1/hunter2@127.0.0.1'",
                "'socks5://'",
                "'http://[::1'",
                "'http://two words'",
                "[1]",
            )
        ),
    ],
)
def test_a_broken_one_is_refused_without_quoting_its_secrets(old, new, told):
    with pytest.raises(BadInput, match=told) as caught:
        load(CONFIG.replace(old, new).encode())
    assert "hunter2" not in str(caught.value)


def with_plugin(code, command=sys.executable, **more):
    plugin = {"apiVersion": "v1", "command": command, "args": ["-c", code], **more}
    return CONFIG.replace("token: hunter2", f"exec: {json.dumps(plugin)}").encode()


def prints(**status):
    return (
        f"print({json.dumps({'apiVersion': 'v1', 'kind': 'ExecCredential', 'status': status})!r})"
    )


@pytest.mark.parametrize("in_lambda", [False, True])
@pytest.mark.parametrize(
    ("config", "told"),
    [
        (with_plugin("exit('token has expired')"), "returned 1. token has expired"),
        (with_plugin("exit('noise\\n' * 999 + 'token has expired')"), "noise token has expired"),
        (with_plugin("", "no-such-program", installHint="Get it."), "no-such-program.*Get it"),
        (with_plugin("print('hunter2')"), "failed to decode"),
        (with_plugin(prints(clientKeyData="hunter2")), "printed no token"),
    ],
    ids=["expired", "verbose", "missing", "not-json", "empty"],
)
def test_a_failing_plugin_is_heard(monkeypatch, config, told, in_lambda):
    if in_lambda:
        monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "drainer")
    with pytest.raises(Unavailable, match=told) as caught:
        load(config)
    assert ("Lambda" in str(caught.value), "hunter2" in str(caught.value)) == (in_lambda, False)


def test_a_plugin_that_fails_at_a_renewal_is_heard_too(tmp_path):
    signed_out = tmp_path / "signed-out"
    check = f"import os; os.path.exists({str(signed_out)!r}) and exit('token has expired'); "
    connection = load(
        with_plugin(check + prints(token="first", expirationTimestamp="2020-01-01T00:00:00Z"))
    )
    assert (connection.name, connection.authorization()) == ("a", "Bearer first")

    signed_out.touch()

    with pytest.raises(Unavailable, match="token has expired"):
        connection.authorization()


def test_on_a_terminal_the_plugin_speaks_for_itself(capfd, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(Unavailable, match="its message is above"):
        load(with_plugin("exit('token has expired')"))
    assert "token has expired" in capfd.readouterr().err


def test_the_clusters_own_token_stands_in_for_a_plugin_that_fails():
    connection = from_kubeconfig({"config": with_plugin("exit(1)")}, token=lambda: "ours")
    assert connection.authorization() == "Bearer ours"


def test_a_plugin_may_give_a_certificate(tmp_path):
    files = pki.issue(tmp_path, "user")
    pair = {
        "clientCertificateData": files.certificate.read_text(),
        "clientKeyData": files.key.read_text(),
    }
    configuration = load(with_plugin(prints(**pair))).client.configuration
    assert Path(configuration.key_file).read_text() == pair["clientKeyData"]
