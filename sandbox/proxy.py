"""A proxy in front of the API server, for faults that the real one will not have on demand."""

import json
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import urllib3

from sandbox import pki
from sandbox.control_plane import ControlPlane
from sandbox.serving import Exchange, Server


@dataclass
class Rule:
    matches: Callable[[Exchange], bool]
    act: Callable[[Exchange], None]
    times: float
    hits: int = 0
    must_strike: bool = True  # a test fails if no request matches
    text: str = ""  # names the rule in a test's failure


class Proxy:
    def __init__(self, plane: ControlPlane) -> None:
        self.rules: list[Rule] = []
        self.made_rules: list[Rule] = []  # by `when`, also those that are no longer in `rules`
        self._plane = plane
        self._serial = count()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._server = Server(self._respond, self._new_identity())
        self.url = self._server.url

    def when(self, text: str, act: Callable[[Exchange], None], times: float = float("inf")) -> Rule:
        """For requests whose "METHOD path?query" holds `text`."""
        rule = Rule(lambda e: text in f"{e.command} {e.path}", act, times, text=text)
        self.rules.append(rule)
        self.made_rules.append(rule)
        return rule

    def rotate_ca(self) -> None:
        """Connections that are open keep the old certificate until they are dropped."""
        self._server.tls = self._new_identity()

    def hang(self, exchange: Exchange) -> None:
        self._closed.wait()
        drop(exchange)

    def stay_silent(self, exchange: Exchange) -> None:
        """A watch that opens and never says anything."""
        _start_stream(exchange)
        self.hang(exchange)

    def upstream(self, exchange: Exchange) -> urllib3.BaseHTTPResponse:
        return self._plane.api.pool.request(
            exchange.command,
            self._plane.url + exchange.path,
            body=exchange.body or None,
            headers=dict(exchange.headers),
            preload_content=False,
            timeout=None,
        )

    def forward(self, exchange: Exchange, seconds: int | None = None) -> None:
        """`seconds` makes a watch end early."""
        if seconds:
            exchange.path = exchange.path.replace(
                "timeoutSeconds=", f"timeoutSeconds={seconds}&was="
            )
        try:
            response = self.upstream(exchange)
            if "watch=true" not in exchange.path or response.status != 200:
                return exchange.answer(response.status, response.data, response.headers)
            try:
                _start_stream(exchange)
                while chunk := response.read1(65536):
                    exchange.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                exchange.wfile.write(b"0\r\n\r\n")
            finally:
                response.close()
        except urllib3.exceptions.HTTPError:
            drop(exchange)

    def close(self) -> None:
        self._closed.set()
        self._server.close()

    def _new_identity(self) -> ssl.SSLContext:
        files = pki.issue(self._plane.folder, f"proxy-{next(self._serial)}")
        self.ca = files.ca
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(files.certificate, files.key)
        return context

    def _respond(self, exchange: Exchange) -> None:
        if exchange.connection.context is not self._server.tls:
            return drop(exchange)
        with self._lock:
            rule = next((r for r in self.rules if r.hits < r.times and r.matches(exchange)), None)
            if rule:
                rule.hits += 1
        return (rule.act if rule else self.forward)(exchange)


def drop(exchange: Exchange) -> None:
    exchange.close_connection = True


def refuse(status: int, message: str) -> Callable[[Exchange], None]:
    body = json.dumps({"kind": "Status", "code": status, "message": message}).encode()
    return lambda exchange: exchange.answer(status, body)


def after(seconds: float, act: Callable[[Exchange], None]) -> Callable[[Exchange], None]:
    return lambda exchange: (time.sleep(seconds), act(exchange))[1]


def throttle(exchange: Exchange) -> None:
    """As API priority and fairness does: plain text."""
    exchange.answer(429, b"Too many requests, please try again later.\n", {"Retry-After": "1"})


def expire(exchange: Exchange) -> None:
    status = {
        "kind": "Status",
        "code": 410,
        "reason": "Expired",
        "message": "too old resource version",
    }
    exchange.answer(200, json.dumps({"type": "ERROR", "object": status}).encode() + b"\n")


def _start_stream(exchange: Exchange) -> None:
    exchange.send_response_only(200)
    exchange.send_header("Transfer-Encoding", "chunked")
    exchange.end_headers()
