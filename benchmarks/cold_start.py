"""Starting the bundle as Lambda does: its import, and its first eviction."""

import subprocess
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.measuring import RUNS
from sandbox import ROOT, bundle, tools
from sandbox.scene import Scene
from sandbox.stack import Sandbox

PLAIN = "import boto3, aws_lambda_powertools; from kubernetes.client import CoreV1Api"


def cold_start(box: Sandbox) -> dict:
    python, installed = box.function.python, box.folder / "installed"
    pip = [
        python,
        "-m",
        "pip",
        "install",
        "--quiet",
        f"--target={installed}",
        "-c",
        ROOT / "src/requirements.txt",
    ]
    subprocess.run(
        [*pip, "boto3", "aws-lambda-powertools", "kubernetes"],
        check=True,
        env=tools.USER_ENVIRONMENT,
    )
    return {
        "drainer": _measure(python, box.function.bundle, "import drainer.handler"),
        "plain": _measure(python, bundle.through_zip(installed, box.folder / "plain"), PLAIN),
        "first_eviction": first_eviction(box),
    }


def first_eviction(box: Sandbox) -> dict:
    """From the start of a new process, beside that of one which only imports boto3."""
    samples = []
    for _ in range(RUNS):
        with closing(Scene(box)) as scene:
            scene.apps.pod("web", (host := scene.host()).node)
            event, _ = scene.terminate(host)
            box.function.renew(0)
            bare = _seconds_to_import_boto3(box)
            began = time.time()
            if scene.invoke(event)["outcome"] != "drained":
                raise RuntimeError("the node was not drained")
            samples.append((scene.audit.evictions()[0].at - began, bare))
    seconds, bare = map(median, zip(*samples, strict=True))
    return {
        "seconds": round(seconds, 2),
        "boto3_seconds": round(bare, 2),
        "ratio": round(seconds / bare, 1),
    }


def _seconds_to_import_boto3(box: Sandbox) -> float:
    command = [box.function.python, "-B", "-c", "import boto3, time; print(time.time())"]
    began = time.time()
    return float(subprocess.check_output(command, cwd=box.function.bundle, env={})) - began


def _measure(python: Path, folder: Path, code: str) -> dict:
    def once() -> float:
        began = time.perf_counter()
        # -B stands for Lambda's read-only folder, which file modes cannot give root.
        subprocess.run([python, "-B", "-c", code], cwd=folder, env={}, check=True)
        return time.perf_counter() - began

    return {
        "seconds": round(median(once() for _ in range(RUNS)), 2),
        "zip_megabytes": round(folder.with_suffix(".zip").stat().st_size / 2**20, 1),
    }
