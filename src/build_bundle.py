"""Builds the Lambda bundle: pinned packages, less what is never imported, with bytecode.

One bundle serves arm64 and x86_64, since `sam build` does not tell a makefile which it wants.
"""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PYTHON = "3.13"
SERVICES = {"autoscaling", "ec2", "eks", "elbv2", "s3", "sns", "stepfunctions", "sts"}
UNUSED = (
    "bin",
    "boto3/data",
    "boto3/examples",
    "botocore/data/*/*/examples-1.json",
    "drainer/cli",
    "kubernetes/aio",
    "kubernetes/client/api/[!_]*",
    "kubernetes/client/models/[!_]*",
    "aws_lambda_powertools/event_handler",
    "aws_lambda_powertools/utilities/data_classes",
    "aws_lambda_powertools/utilities/parser",
    "*.dist-info/RECORD",
    "**/__pycache__",
    "**/*.pyi",
)


def build(bundle: Path) -> None:
    _install(bundle)
    for library in bundle.rglob("*.so"):  # each has a fallback in Python
        library.unlink()
    shutil.copytree(HERE / "drainer", bundle / "drainer", dirs_exist_ok=True)
    _prune(bundle)
    _compile(bundle)


def _install(target: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    pip += ["--only-binary=:all:", f"--python-version={PYTHON}", f"--target={target}"]
    pip += [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_28")]
    subprocess.run([*pip, "-r", str(HERE / "requirements.txt")], check=True)


def _prune(bundle: Path) -> None:
    models = bundle / "botocore/data"
    unused = [path for path in models.iterdir() if path.is_dir() and path.name not in SERVICES]
    for path in unused + [path for pattern in UNUSED for path in bundle.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    # EC2's model takes longer to load than all the others together, for one call.
    for path in models.glob("ec2/*/service-2.json.gz"):
        model = _reduced(json.loads(gzip.decompress(path.read_bytes())), "DescribeInstances")
        path.write_bytes(gzip.compress(json.dumps(model).encode(), mtime=0))


def _reduced(model: dict[str, Any], operation: str) -> dict[str, Any]:
    shapes: dict[str, Any] = {}

    def keep(part: object) -> None:
        if isinstance(part, dict):
            if isinstance(name := part.get("shape"), str) and name not in shapes:
                shapes[name] = model["shapes"][name]
                keep(shapes[name])
            part = list(part.values())
        for each in part if isinstance(part, list) else ():
            keep(each)

    keep(model["operations"][operation])
    return {**model, "operations": {operation: model["operations"][operation]}, "shapes": shapes}


def _compile(bundle: Path) -> None:
    """Lambda cannot write bytecode, and the zip resets the times that ordinary bytecode checks."""
    python = shutil.which(f"python{PYTHON}")
    if not python or subprocess.run([python, "-c", ""], capture_output=True).returncode:
        print(f"warning: no python{PYTHON} on PATH, so cold starts will be slower", file=sys.stderr)
        return
    options = ["-q", "-j0", "--invalidation-mode=unchecked-hash", "-s", str(bundle)]
    subprocess.run([python, "-m", "compileall", *options, str(bundle)], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
