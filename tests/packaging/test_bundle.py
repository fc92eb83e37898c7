"""What the bundle leaves out is never missed."""

import ast
import json
import os
import runpy
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import botocore.session
import kubernetes
import pytest
import urllib3
from botocore.awsrequest import AWSResponse
from botocore.loaders import Loader

from sandbox import ROOT

BUILD = runpy.run_path(ROOT / "src/build_bundle.py")
REGIONS = ("us-east-1", "eu-central-2", "cn-north-1", "us-gov-west-1")


@cache
def aws_calls():
    """Each `.call`, `.pages` or `.using` on an account, as (service, operation)."""
    calls = set()
    for file in (ROOT / "src/drainer").rglob("*.py"):
        nodes = [] if file.name == "account.py" else list(ast.walk(ast.parse(file.read_text())))
        for node in nodes:
            match node:
                case ast.Call(ast.Attribute(target, "call" | "pages" | "using"), arguments):
                    if file.parent.name == "aws" or "account" in ast.unparse(target):
                        service = ast.literal_eval(arguments[0])
                        calls |= {(service, name) for name in named(service, arguments[1], nodes)}
    return calls


def named(service, operation, nodes):
    if not isinstance(operation, ast.Name):
        return {ast.literal_eval(operation)}  # fails for one that is put together at run time
    known = client(botocore.session.Session(), service).meta.method_to_api_mapping
    names = {node.value for node in nodes if isinstance(node, ast.Constant)} & known.keys()
    assert names, f"the bundle cannot tell which operations of {service} to keep"
    return names


@pytest.fixture(scope="module")
def reduced(tmp_path_factory):
    data = tmp_path_factory.mktemp("bundle") / "data"
    source = Path(Loader.BUILTIN_DATA_PATH)
    called = {service for service, _ in aws_calls()} | {"dynamodb"}
    unneeded = {path.name for path in source.iterdir() if path.is_dir()} - called
    shutil.copytree(source, data, ignore=lambda *_: unneeded)
    BUILD["reduce_models"](data)
    session = botocore.session.Session()
    session.register_component("data_loader", Loader([data], include_default_search_paths=False))
    return session


def client(session, service, region="us-east-1"):
    return session.create_client(service, region, aws_access_key_id="a", aws_secret_access_key="b")


def test_every_aws_call_in_the_code_keeps_its_model_and_its_endpoint(reduced):
    whole, calls = botocore.session.Session(), aws_calls()
    assert {("ec2", "describe_instances"), ("sns", "publish")} <= calls
    for service, operation in calls:
        meta = client(reduced, service).meta
        assert meta.service_model.operation_model(meta.method_to_api_mapping[operation]).input_shape
    for service in {service for service, _ in calls}:
        for region in REGIONS:
            ours, theirs = (client(each, service, region).meta for each in (reduced, whole))
            assert (ours.endpoint_url, ours.partition) == (theirs.endpoint_url, theirs.partition)


def test_an_answer_is_read_as_with_the_whole_model(reduced):
    def answer(session):
        s3, body = client(session, "s3"), urllib3.HTTPResponse(b"")
        s3.meta.events.register(
            "before-send", lambda **_: AWSResponse("", 200, {"ETag": "a"}, body)
        )
        return s3.get_object(Bucket="configs", Key="a")["ETag"]

    assert answer(reduced) == answer(botocore.session.Session()) == "a"


def test_the_rest_is_left_out(reduced):
    assert "dynamodb" not in reduced.get_available_services()
    assert not hasattr(client(reduced, "ec2"), "run_instances")


def test_kubeconfigs_are_read_without_pydantic_and_eks_needs_none_of_their_imports(tmp_path):
    ignored = shutil.ignore_patterns("aio", "__pycache__", "v[12]*.py", "*_api.py")
    shutil.copytree(Path(kubernetes.__file__).parent, tmp_path / "kubernetes", ignore=ignored)
    BUILD["edit_packages"](tmp_path)
    config = {
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    code = f"""
import sys
sys.modules["pydantic"] = None
import drainer.handler
print(sorted({{"yaml", "requests", "oauthlib", "websocket", "socks"}} & set(sys.modules)))
from drainer.kube.connection import from_kubeconfig
print(from_kubeconfig({{"config": {json.dumps(config)!r}}}, "a").host)
"""
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    told = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert told.split() == ["[]", "https://127.0.0.1:1"]
