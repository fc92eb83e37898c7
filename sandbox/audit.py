"""The requests that the API server saw, from its audit log."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from sandbox.authenticator import FUNCTION_USER


@dataclass(frozen=True)
class Call:
    verb: str
    group: str
    resource: str  # with its subresource
    namespace: str
    name: str
    uri: str
    status: int
    body: dict
    at: float


class Audit:
    """From the moment it is made."""

    def __init__(self, log: Path) -> None:
        self._log, self._read_to = log, log.stat().st_size
        self._calls: dict[str, list[Call]] = defaultdict(list)  # by user
        self._lock = threading.Lock()

    def calls(self, verb: str = "", resource: str = "", user: str = FUNCTION_USER) -> list[Call]:
        with self._lock:
            self._read_new_lines()
            calls = self._calls[user]
            wanted = [c for c in calls if verb in ("", c.verb) and resource in ("", c.resource)]
        return sorted(wanted, key=lambda call: call.at)

    def evictions(self) -> list[Call]:
        return self.calls("create", "pods/eviction")

    def evicted(self) -> list[str]:
        return [call.name for call in self.evictions() if call.status == 201]

    def writes(self) -> list[Call]:
        reads = ("get", "list", "watch")
        return [
            c for c in self.calls() if c.verb not in reads and c.group != "authorization.k8s.io"
        ]

    def node_scans(self) -> list[Call]:
        """First pages of lists of every node."""
        lists = self.calls("list", "nodes")
        return [
            call for call in lists if "Selector=" not in call.uri and "continue=" not in call.uri
        ]

    def _read_new_lines(self) -> None:
        with self._log.open("rb") as file:
            file.seek(self._read_to)
            lines = list(takewhile(lambda line: line.endswith(b"\n"), file))
        self._read_to += sum(map(len, lines))
        for entry in (json.loads(line) for line in lines if _is_whole(line)):
            # A watch is logged when it starts and again when it ends.
            if entry["verb"] != "watch" or entry["stage"] == "ResponseStarted":
                self._calls[entry["user"].get("username")].append(_call(entry))


def _is_whole(line: bytes) -> bool:
    """Reading can begin in the middle of a line, and a killed API server can leave half of one."""
    return line.startswith(b'{"kind"') and line.endswith(b"}\n")


def _call(entry: dict) -> Call:
    target = entry.get("objectRef", {})
    return Call(
        verb=entry["verb"],
        group=target.get("apiGroup", ""),
        resource="/".join(filter(None, [target.get("resource"), target.get("subresource")])),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        uri=entry["requestURI"],
        status=entry.get("responseStatus", {}).get("code", 0),
        body=entry.get("requestObject", {}),
        at=datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp(),
    )
