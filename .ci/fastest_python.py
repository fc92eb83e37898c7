"""Prints the interpreter to make the test environment from: this one, or a faster build of it.

Version managers such as pyenv compile Python without profile-guided optimization. A distribution's
build of the same version has it, and runs the tests' Python code in about 85% of the time.
"""

import subprocess
import sys
import sysconfig
from pathlib import Path

SYSTEM = Path(f"/usr/bin/python{sys.version_info.major}.{sys.version_info.minor}")


def can_make_a_venv(python: Path) -> bool:
    command = [python, "-c", "import ensurepip, venv"]
    return python.exists() and subprocess.run(command, capture_output=True).returncode == 0


is_optimized = "--enable-optimizations" in (sysconfig.get_config_var("CONFIG_ARGS") or "")
print(SYSTEM if not is_optimized and can_make_a_venv(SYSTEM) else sys.executable)
