"""The `drainer` command, run as a person or a script runs it."""

import io
import json
import os
import pty
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from sandbox.authenticator import OPERATOR_KEY
from sandbox.template import FUNCTION_NAME


class Command:
    def __init__(self, scene, forking, folder):
        self.started, self._forking, self._folder = [], forking, folder
        self.environment = scene.box.environment(OPERATOR_KEY)
        self.environment["KUBECONFIG"] = str(scene.box.plane.kubeconfig("operator"))

    def start(self, *words, stream=subprocess.PIPE, stdin=subprocess.DEVNULL, **environment):
        command = [Path(sys.executable).parent / "drainer", *map(str, words)]
        environment = {**self.environment, **environment}
        process = subprocess.Popen(
            command,
            env=environment,
            text=True,
            stdin=stdin,
            stdout=stream,
            stderr=stream,
            # A suite that a shell runs in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.started.append(process)
        return process

    def streams(self, *words, code=0):
        files = [self._folder / name for name in ("out", "err")]
        self._fork(words, [os.devnull, *files], self.environment)
        return _checked(self._exit_code(), code, *(file.read_text() for file in files))

    def finish(self, process, code=0):
        out, err = process.communicate(timeout=120)
        return _checked(process.returncode, code, out, err)

    def __call__(self, *words, code=0):
        out, err = self.streams(*words, code=code)
        return out or err

    def json(self, *words, code=0):
        return json.loads(self(*words, "-o", "json", code=code))

    def in_terminal(self, *words, typed=b"", **environment):
        ours, theirs = pty.openpty()
        os.write(ours, typed)
        environment = {**self.environment, "TERM": "xterm", "COLUMNS": "200", **environment}
        self._fork(words, [os.ttyname(theirs)] * 3, environment)
        with ThreadPoolExecutor(1) as reader:
            shown = reader.submit(_read_until_closed, ours)
            try:
                code = self._exit_code()
            finally:
                os.close(theirs)
        return code, shown.result()

    def _fork(self, words, files, environment):
        """`files` are its standard input, output and error."""
        request = {"words": list(map(str, words)), "environment": environment, "files": files}
        print(json.dumps(request, default=str), file=self._forking.stdin, flush=True)

    def _exit_code(self):
        return int(self._forking.stdout.readline())


def _read_until_closed(terminal):
    shown = b""
    with suppress(OSError):  # how Linux says that the other end has closed
        while chunk := os.read(terminal, 4096):
            shown += chunk
    os.close(terminal)
    return shown.decode()


def _checked(found, code, out, err):
    assert found == code, out + err
    assert "Traceback" not in err
    return out, err


@pytest.fixture(scope="session")
def forking(box):
    command = [sys.executable, "-P", Path(__file__).with_name("forking.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        command, env=box.environment(OPERATOR_KEY), text=True, **pipes
    ) as process:
        yield process


@pytest.fixture
def drainer(scene, forking, tmp_path):
    command = Command(scene, forking, tmp_path)
    yield command
    for process in command.started:
        process.kill()
        process.wait()


@pytest.fixture
def deployed(scene):
    """Gives moto the function's configuration, and returns the name of its log group."""

    def deploy(*, terraform="", **variables):
        if not terraform:
            scene.box.create_stack()
        role = scene.aws.client("iam").create_role(
            RoleName="function", AssumeRolePolicyDocument="{}"
        )
        code = io.BytesIO()
        zipfile.ZipFile(code, "w").close()
        name = terraform or FUNCTION_NAME
        scene.aws.client("logs").create_log_group(logGroupName=f"/aws/lambda/{name}")
        scene.aws.client("lambda").create_function(
            FunctionName=name,
            Runtime="python3.13",
            Role=role["Role"]["Arn"],
            Handler="drainer.handler.lambda_handler",
            Code={"ZipFile": code.getvalue()},
            Environment={"Variables": {**scene.settings, **variables}},
        )
        return f"/aws/lambda/{name}"

    return deploy
