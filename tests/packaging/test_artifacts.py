"""What is shipped: the bundle that `sam build` makes, and the wheel."""

import json
import os
import platform
import subprocess
import sys

import pytest
import urllib3
import yaml

from sandbox import ROOT, bundle, tools
from sandbox.processes import free_port, until
from sandbox.scene import sample

ARCHITECTURE = "x86_64" if platform.machine() == "x86_64" else "arm64"
# The variables that `sam local invoke` would set, worked out by SAM's own code.
LOCAL_VARIABLES = """
import json
from samcli.lib.providers.sam_function_provider import SamFunctionProvider
from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider
options = {"parameter_overrides": {"ClusterName": "sandbox"}, "language_extensions_enabled": True}
stacks, _ = SamLocalStackProvider.get_stacks("template.yaml", **options)
print(json.dumps(SamFunctionProvider(stacks).get("Function").environment["Variables"]))
"""
# What `sam local invoke` would run. Its parsing is SAM's own; the rest would need Docker.
LOCAL_FUNCTION = """
from samcli.cli.main import cli
from samcli.commands.local.invoke import cli as invoke
invoke.do_cli = lambda context, function, *_, **__: print(function)
cli(["local", "invoke", "-e", "events/terminate.json"])
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the emulator and the bundle are for Linux")
def test_the_built_bundle_drains_a_node_in_the_runtime_emulator(scene, host, tmp_path):
    folder = bundle.build(tmp_path, ARCHITECTURE)
    assert not [
        name for name in ("rich", "click", "aiohttp", "drainer/cli") if (folder / name).exists()
    ]
    assert list(folder.glob("drainer/__pycache__/handler.cpython-313.pyc"))
    built = (tmp_path / "built/template.yaml").read_text()
    assert not [
        e for e in yaml.parse(built) if isinstance(e, yaml.AliasEvent)
    ]  # CloudFormation's limit
    command = [tools.sam() / "python", "-c", LOCAL_VARIABLES]
    local = json.loads(subprocess.check_output(command, cwd=ROOT, env=scene.box.environment()))
    scene.apps.pod("web", host.node)

    def invoke(event, variables):
        emulator = next(tools.sam().parent.glob(f"**/rapid/aws-lambda-rie-{ARCHITECTURE}"))
        emulator.chmod(0o755)
        address = f"127.0.0.1:{free_port()}"
        process = scene.box.processes.start(
            [
                emulator,
                f"--runtime-interface-emulator-address={address}",
                f"--runtime-api-address=127.0.0.1:{free_port()}",
                *(
                    tools.lambda_runtime() / "python",
                    "-m",
                    "awslambdaric",
                    "drainer.handler.lambda_handler",
                ),
            ],
            cwd=folder,
            env={**scene.box.environment(), **{k: str(v) for k, v in variables.items()}},
        )
        url = f"http://{address}/2015-03-31/functions/function/invocations"
        retries = urllib3.Retry(connect=20, read=0, backoff_factor=0.1)
        try:
            return urllib3.request("POST", url, json=event, retries=retries, timeout=120).json()
        finally:
            scene.box.processes.stop(process)

    old_sample = sample("terminate", age=1e7, EC2InstanceId=host.id)
    planned = invoke(old_sample, {**local, "AWS_SAM_LOCAL": "true"})
    assert (planned["outcome"], planned["node"], scene.audit.writes()) == ("planned", host.node, [])

    event, action = scene.terminate(host)
    assert invoke(event, scene.settings)["outcome"] == "drained"
    assert (action.result, scene.apps.names_on(host.node)) == ("CONTINUE", [])


def test_sam_local_invoke_picks_the_function_and_not_the_relay(box):
    command = [tools.sam() / "python", "-c", LOCAL_FUNCTION]
    environment = {**box.environment(), "SAM_CLI_TELEMETRY": "0"}
    assert subprocess.check_output(command, cwd=ROOT, env=environment, text=True) == "Function\n"


def test_the_wheel_gives_a_working_handler_and_command(tmp_path):
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    options = {"check": True, "cwd": tmp_path, "env": tools.USER_ENVIRONMENT}
    subprocess.run([*pip, "wheel", "--no-deps", ROOT], **options)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], **options
    )
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(site)}, "text": True}
    code = "import drainer.handler as h; print(h.lambda_handler({'done': True}, None), h.__file__)"

    told = subprocess.check_output([sys.executable, "-c", code], **options)

    assert ("'outcome': 'ignored'" in told, str(site) in told) == (True, True)
    assert "status" in subprocess.check_output([site / "bin/drainer", "--help"], **options)


def test_a_sandbox_ignores_the_users_accounts_and_leaves_nothing_when_killed(tmp_path):
    code = """
import os
from sandbox.stack import Sandbox
with Sandbox() as box:
    seen = {**os.environ, **box.environment()}
    print([name for name, value in seen.items() if "users-own" in value], box.plane.url, flush=True)
    input()
"""
    own = dict.fromkeys(
        ["AWS_PROFILE", "AWS_ENDPOINT_URL_EKS", "KUBECONFIG", "https_proxy"], "users-own"
    )
    environment = {**os.environ, **own, "TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=ROOT, env=environment, **pipes
    ) as sandbox:
        assert sandbox.stdout.readline().startswith("[] https://127.0.0.1:")
        assert processes_using(tmp_path) == 4
        sandbox.kill()

    until(lambda: processes_using(tmp_path) == 0)


def processes_using(folder):
    return sum(
        str(folder) in line
        for line in subprocess.check_output(["ps", "-Awwo", "args"], text=True).splitlines()
    )
