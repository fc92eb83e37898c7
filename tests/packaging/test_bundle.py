"""The zip from `make bundle`: other projects' files are unedited, and none that we need is gone."""

import ast
import json
import os
import runpy
import subprocess
import sys
import zipfile

import pytest

from sandbox import ROOT, tools

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the bundle is for Linux")

BUILD = runpy.run_path(ROOT / "src/build_bundle.py")
ELF_MACHINES = {"x86_64": 62, "aarch64": 183}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """The unpacked zip, which stays beside it as drainer.zip."""
    dist = tmp_path_factory.mktemp("dist")
    environment = {
        **tools.USER_ENVIRONMENT,
        "PATH": f"{tools.lambda_python()}:{os.environ['PATH']}",
    }
    make = ["make", "bundle", f"DIST={dist}", f"PYTHON={sys.executable}"]
    done = subprocess.run(make, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(dist / "drainer.zip") as archive:
        archive.extractall(dist / "task")
    return dist / "task"


def run_in(bundle, code):
    """What the code prints on Lambda's Python, with no packages but the bundle's."""
    command = [tools.lambda_python() / "python3.13", "-S", "-B", "-c", code]
    environment = {"AWS_EC2_METADATA_DISABLED": "true", "HOME": str(bundle)}
    return subprocess.check_output(command, cwd=bundle, env=environment, text=True)


def files_in(folder):
    return {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}


def test_the_zip_runs_by_itself_and_is_the_same_for_the_same_files(bundle, tmp_path):
    again = tmp_path / "again.zip"
    subprocess.run([sys.executable, ROOT / "terraform/zip_bundle.py", bundle, again], check=True)
    code = "import drainer.handler as h; print(h.lambda_handler({'done': True}, None))"

    assert "'outcome': 'ignored'" in run_in(bundle, code)
    assert bundle.with_name("drainer.zip").read_bytes() == again.read_bytes()


@pytest.mark.long
def test_every_file_of_another_project_is_as_pip_installs_it(bundle, tmp_path):
    x86, arm, pins = tmp_path / "x86_64", tmp_path / "aarch64", str(BUILD["PINS"])
    install = f"""
from build_bundle import NATIVE_PACKAGES, install
install({str(x86)!r}, "x86_64", "-r", {pins!r})
install({str(arm)!r}, "aarch64", "-c", {pins!r}, *NATIVE_PACKAGES)
"""
    command = [sys.executable, "-B", "-c", install]
    subprocess.run(command, cwd=ROOT / "src", env=tools.USER_ENVIRONMENT, check=True)
    installed = files_in(arm) | files_in(x86)
    shipped = {
        name: file
        for name, file in files_in(bundle).items()
        if name.parts[0] != "drainer" and name.suffix != ".pyc"
    }

    assert {"kubernetes", "botocore", "pydantic_core"} <= {name.parts[0] for name in shipped}
    assert shipped.keys() - installed.keys() == set()
    assert [
        n for n, file in shipped.items() if file.read_bytes() != installed[n].read_bytes()
    ] == []


def test_every_native_library_is_there_for_both_architectures(bundle):
    libraries = set(bundle.rglob("*.so*"))
    modules = {library.with_name(library.name.split(".")[0]) for library in libraries}
    expected = {
        module.with_suffix(f".cpython-313-{machine}-linux-gnu.so"): number
        for module in modules
        for machine, number in ELF_MACHINES.items()
    }

    assert bundle / "pydantic_core/_pydantic_core" in modules
    # Byte 18 of an ELF file says which processor it is for.
    assert {library: library.read_bytes()[18] for library in libraries} == expected


def services_called():
    """The first argument of each `.call`, `.pages`, `.using` or `.region` on an account."""
    services = set()
    for file in (ROOT / "src/drainer").rglob("*.py"):
        for node in [] if file.name == "account.py" else ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Call(ast.Attribute(target, "call" | "pages" | "using" | "region"), args):
                    if file.parent.name == "aws" or "account" in ast.unparse(target):
                        services.add(ast.literal_eval(args[0]))  # fails unless it is written out
    return services


def test_the_aws_services_that_the_code_calls_are_there_and_no_others(bundle):
    code = """
import boto3
session = boto3.Session("key", "secret", region_name="us-east-1")
for service in session.get_available_services():
    print(session.client(service).meta.service_model.service_name)
"""
    assert {"ec2", "sns", "sts"} <= services_called()
    assert set(run_in(bundle, code).split()) == services_called()


def test_a_kubeconfig_is_read_without_the_generated_classes(bundle):
    config = {
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    code = f"""
from drainer.kube.connection import from_kubeconfig
print(from_kubeconfig({{"config": {json.dumps(config)!r}}}, "a").host)
"""
    assert not (bundle / "kubernetes/client/api/core_v1_api.py").exists()
    assert run_in(bundle, code) == "https://127.0.0.1:1\n"
