"""OpenTofu, on a copy of terraform/, against the sandbox's AWS."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

from sandbox import ROOT, tools
from sandbox.authenticator import OPERATOR_KEY
from sandbox.stack import Sandbox

_CONFIG = """provider_installation {
  dev_overrides { "hashicorp/aws" = %s }
}"""


class Tofu:
    """Runs the example, or a root module that has only `modules`, each with its own variables."""

    def __init__(self, box: Sandbox, folder: Path, modules: dict[str, dict] | None = None) -> None:
        self._box, self._bin = box, tools.opentofu()
        for name in ("terraform", "statemachine"):
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns(".*", "*.tfstate*")
            )
        # Only stored: an invocation runs the sandbox's code, with this one's variables and role.
        (folder / "dist").mkdir()
        with zipfile.ZipFile(folder / "dist/drainer.zip", "w") as archive:
            archive.writestr("drainer/handler.py", "")
        self._root = folder / ("root" if modules else "terraform/example")
        if modules:
            self._root.mkdir()
            calls = {name: {"source": "../terraform", **each} for name, each in modules.items()}
            (self._root / "main.tf.json").write_text(json.dumps({"module": calls}))
        # Used where it lies: `tofu init` would have every command checksum its 900 MB.
        [provider] = self._bin.parent.glob("plugins/*/hashicorp/aws/*/*")
        self._config = folder / "tofurc"
        self._config.write_text(_CONFIG % json.dumps(str(provider)))
        self.run("get")

    def run(self, command: str, *arguments: str) -> str:
        """Its output. Any exit code but 0 raises."""
        process = self._box.processes.start(
            [self._bin / "tofu", command, "-no-color", *arguments],
            cwd=self._root,
            env={
                **self._box.environment(OPERATOR_KEY),
                "TF_CLI_CONFIG_FILE": str(self._config),
                "TF_INPUT": "0",
                "AWS_MAX_ATTEMPTS": "2",  # or a call that moto lacks is tried for an hour
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        try:
            output, _ = process.communicate(timeout=600)
        finally:
            self._box.processes.stop(process)
        if process.returncode:
            raise RuntimeError(
                f"tofu {command} ended with {process.returncode}:\n{output[-20000:]}"
            )
        return output

    def resources(self, module: str, kind: str) -> list[dict]:
        """The attributes of each, from the state."""
        state = json.loads((self._root / "terraform.tfstate").read_text())
        return [
            instance["attributes"]
            for each in state["resources"]
            if (each["module"], each["type"]) == (f"module.{module}", kind)
            for instance in each["instances"]
        ]
