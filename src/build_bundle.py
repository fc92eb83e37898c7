"""Builds the Lambda bundle: pinned packages, less what is never imported, with bytecode.

One bundle serves arm64 and x86_64, since `sam build` does not tell a makefile which it wants.
"""

import ast
import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PYTHON = "3.13"
UNUSED = (
    "bin",
    "boto3/data",
    "boto3/examples",
    "botocore/data/*/*/examples-1.json",
    "botocore/data/*/*/waiters-2.json",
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
# A pattern in each file, and what replaces it. The first two import the whole package, which takes
# as long as boto3. The others need pydantic, for the generated classes that are left out.
EDITS = {
    "kubernetes/__init__.py": (r"(?m)^from \. import \w+$", ""),
    "kubernetes/utils/__init__.py": (r"(?s)from \.create_from_yaml .*", ""),
    "kubernetes/client/api_client.py": (r"from pydantic import SecretStr", "class SecretStr: ..."),
    "kubernetes/client/api_response.py": (
        r"(?s)from pydantic .*",
        "T = TypeVar('T')\nclass ApiResponse(Generic[T]): ...\n",
    ),
}


def build(bundle: Path) -> None:
    _install(bundle)
    for library in bundle.rglob("*.so"):  # each has a fallback in Python
        library.unlink()
    shutil.copytree(HERE / "drainer", bundle / "drainer", dirs_exist_ok=True)
    _prune(bundle)
    edit_packages(bundle)
    reduce_models(bundle / "botocore/data")
    _compile(bundle)


def _install(target: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    pip += ["--only-binary=:all:", f"--python-version={PYTHON}", f"--target={target}"]
    pip += [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_28")]
    subprocess.run([*pip, "-r", str(HERE / "requirements.txt")], check=True)


def _prune(bundle: Path) -> None:
    for path in [path for pattern in UNUSED for path in bundle.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def edit_packages(bundle: Path) -> None:
    for name, (pattern, replacement) in EDITS.items():
        text, count = re.subn(pattern, replacement, (bundle / name).read_text("utf-8"))
        if not count:
            raise SystemExit(f"{name} has changed: correct EDITS in {Path(__file__).name}")
        (bundle / name).write_text(text, "utf-8")


def reduce_models(data: Path) -> None:
    """Keeps the services and operations that the code names, so a new call needs no entry."""
    names = _names_in(HERE / "drainer")
    operations = {name.replace("_", "") for name in names}
    prefixes = set()
    for service in [path for path in data.iterdir() if path.is_dir()]:
        *older, latest = sorted(service.iterdir())
        path, model = latest / "service-2.json.gz", {}
        if service.name in names:
            model = json.loads(gzip.decompress(path.read_bytes()))
            if service.name != "sts":  # botocore calls it too, for credentials
                model = _reduced(model, operations)
        if not model.get("operations"):
            shutil.rmtree(service)
            continue
        for version in older:
            shutil.rmtree(version)
        prefixes.add(model["metadata"]["endpointPrefix"])
        path.write_bytes(gzip.compress(json.dumps(_undocumented(model)).encode(), mtime=0))
    endpoints = json.loads((data / "endpoints.json").read_bytes())
    for partition in endpoints["partitions"]:
        partition["services"] = {k: v for k, v in partition["services"].items() if k in prefixes}
    (data / "endpoints.json").write_text(json.dumps(endpoints))


def _names_in(folder: Path) -> set[str]:
    """Every string and attribute in its code."""
    nodes = [n for file in folder.rglob("*.py") for n in ast.walk(ast.parse(file.read_bytes()))]
    strings = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    return strings | {n.attr for n in nodes if isinstance(n, ast.Attribute)}


def _reduced(model: dict[str, Any], wanted: set[str]) -> dict[str, Any]:
    operations = {k: v for k, v in model["operations"].items() if k.lower() in wanted}
    shapes: dict[str, Any] = {}

    def keep(part: object) -> None:
        if isinstance(part, dict):
            if isinstance(name := part.get("shape"), str) and name not in shapes:
                shapes[name] = model["shapes"][name]
                keep(shapes[name])
            part = list(part.values())
        for each in part if isinstance(part, list) else ():
            keep(each)

    keep(operations)
    return {**model, "operations": operations, "shapes": shapes}


def _undocumented(part: Any) -> Any:
    """Emptied, since botocore expects some of it to be there."""
    if isinstance(part, dict):
        return {
            key: "" if key == "documentation" and isinstance(value, str) else _undocumented(value)
            for key, value in part.items()
        }
    return list(map(_undocumented, part)) if isinstance(part, list) else part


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
