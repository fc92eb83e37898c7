"""Child processes that cannot outlive the sandbox, even when it is killed."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# Its standard input closes when the sandbox dies, however that happens.
_WATCHDOG = """
import contextlib, os, signal, sys
alive = set()
for line in sys.stdin:
    (alive.add if int(line) > 0 else alive.discard)(abs(int(line)))
for group in alive:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
"""


class Processes:
    def __init__(self) -> None:
        self._running: set[subprocess.Popen] = set()
        self._lock = threading.Lock()
        self._watchdog = subprocess.Popen(
            [sys.executable, "-c", _WATCHDOG],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def start(self, command: list, **options: Any) -> subprocess.Popen:
        options.setdefault("stdin", subprocess.DEVNULL)
        return self.adopt(subprocess.Popen(command, start_new_session=True, **options))

    def adopt(self, process: subprocess.Popen) -> subprocess.Popen:
        """It must lead a process group of its own."""
        with self._lock:
            self._running.add(process)
            self._watchdog.stdin.write(b"%d\n" % process.pid)
        return process

    def stop(self, process: subprocess.Popen) -> None:
        with self._lock:
            if process not in self._running:
                return
            self._running.remove(process)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # its own group, so its children too
            self._watchdog.stdin.write(b"-%d\n" % process.pid)
        process.wait()

    def close(self) -> None:
        for process in list(self._running):
            self.stop(process)
        self._watchdog.communicate()


def free_port() -> int:
    """From below the ephemeral range, so that no outgoing connection takes it meanwhile."""
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def until(
    condition: Callable[[], T], what: str = "", seconds: float = 60, pause: float | None = None
) -> T:
    """Polls until `condition` gives something true, and returns that.

    With no `pause`, a long wait polls less often, and leaves the CPU to what it waits for.
    """
    began_at = time.monotonic()
    while not (result := condition()):
        if (waited := time.monotonic() - began_at) > seconds:
            raise TimeoutError(f"waited {seconds} s for {what or condition}")
        time.sleep(min(0.05 + waited / 5, 0.25) if pause is None else pause)
    return result
