"""Execution environments forked from one that has done the imports: most of a cold start is those.

Run as a program, it is that one. It answers each folder's name with the id of a new process, which
talks through the two pipes in that folder.
"""

import os
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

_SERVICES = ("autoscaling", "ec2", "eks", "sts", "stepfunctions")


class Forked:
    """As much of a Popen as the sandbox uses."""

    def __init__(self, parent: subprocess.Popen) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name in ("in", "out"):
                os.mkfifo(Path(folder, name))
            print(folder, file=parent.stdin, flush=True)
            self.pid = int(parent.stdout.readline())
            self.stdin = os.fdopen(os.open(Path(folder, "in"), os.O_WRONLY), "w")
            self.stdout = os.fdopen(os.open(Path(folder, "out"), os.O_RDONLY))

    def poll(self) -> int | None:
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return 0
        return None

    def wait(self) -> None:
        while self.poll() is None:
            time.sleep(0.005)


def _warm_up() -> None:
    import boto3
    from botocore.loaders import JSONFileLoader

    import drainer.handler  # noqa: F401

    JSONFileLoader.load_file = staticmethod(cache(JSONFileLoader().load_file))
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for service in _SERVICES:
        boto3.Session("none", "none", region_name="us-east-1").client(service)


def _serve() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that one that is killed is gone at once
    for line in sys.stdin:
        if pid := os.fork():
            os.setpgid(pid, pid)
            print(pid, flush=True)
            continue
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(Path(line.strip(), "in"), os.O_RDONLY), 0)
        os.dup2(os.open(Path(line.strip(), "out"), os.O_WRONLY), 1)
        os.dup2(1, 2)
        runpy.run_path(str(Path(__file__).with_name("runtime.py")), run_name="__main__")
        os._exit(0)


if __name__ == "__main__":
    _warm_up()
    _serve()
