"""A kubeconfig's proxy-url, through proxies on loopback that lead to the API server alone."""

import base64
import json
import select
import socket
import ssl
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest
import yaml

from drainer.clock import Allowance, Clock
from drainer.errors import Unavailable
from drainer.kube.connection import from_kubeconfig_file
from drainer.kube.transport import Transport
from sandbox.processes import free_port

LOGIN, LOGIN_IN_URL = b"me:p@ss word", "me:p%40ss%20word@"
NAME = "api.invalid"  # only the proxy knows it


class Tunnel(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with suppress(OSError, IndexError):
            if target := self.socks5() if self.server.scheme == "socks5" else self.connect():
                self.server.targets.add(target)
                self.relay()

    def connect(self):
        lines = list(iter(lambda: self.rfile.readline().strip(), b""))
        is_known = any(line.endswith(b"Basic " + base64.b64encode(LOGIN)) for line in lines)
        status = b"200 OK" if is_known else b"407 Proxy Authentication Required"
        self.wfile.write(b"HTTP/1.1 %s\r\n\r\n" % status)
        return is_known and lines[0].split()[1].decode()

    def socks5(self):
        read = self.rfile.read

        def field():
            return read(read(1)[0])

        read(1), field()
        self.wfile.write(b"\5\2")
        is_known = read(1) + field() + b":" + field() == b"\1" + LOGIN
        self.wfile.write(b"\1\0" if is_known else b"\1\1")
        if not is_known or read(4) != b"\5\1\0\3":  # connect, by name
            return None
        target = f"{field().decode()}:{int.from_bytes(read(2))}"
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return target

    def relay(self):
        with socket.create_connection(("127.0.0.1", self.server.api_port)) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while True:
                source = select.select(list(other), [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                other[source].sendall(data)


@pytest.fixture(params=["socks5", "http", "https"])
def tunnel(request, box):
    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.scheme, server.targets = True, request.param, set()
        server.api_port, server.port = urlsplit(box.plane.url).port, server.server_address[1]
        if server.scheme == "https":
            files, tls = box.plane.certificates, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(files.certificate, files.key)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def kubeconfig(box, proxy_url):
    file = box.plane.kubeconfig("admin", f"https://{NAME}")
    config = yaml.safe_load(file.read_text())
    config["clusters"][0]["cluster"] |= {"proxy-url": proxy_url, "tls-server-name": "127.0.0.1"}
    file.write_text(json.dumps(config))
    return str(file)


def test_a_node_is_drained_through_it_whatever_no_proxy_says(scene, host, tunnel):
    scene.apps.pod("web", host.node, stop=0.2)
    file = kubeconfig(scene.box, f"{tunnel.scheme}://{LOGIN_IN_URL}127.0.0.1:{tunnel.port}")

    reply = scene.invoke(scene.terminate(host)[0], KUBECONFIG=file, NO_PROXY="*")

    assert (reply["outcome"], scene.apps.names_on(host.node)) == ("drained", [])
    assert tunnel.targets == {f"{NAME}:443"}


@pytest.mark.parametrize("fault", ["wrong password", "not listening"])
def test_one_that_fails_is_named_without_its_password(box, tunnel, fault):
    address = f"127.0.0.1:{tunnel.port if fault == 'wrong password' else free_port()}"
    file = kubeconfig(box, f"{tunnel.scheme}://me:hunter2@{address}")
    transport = Transport(lambda: from_kubeconfig_file(file), Allowance(Clock()))

    with pytest.raises(
        Unavailable, match=f"through the proxy {address}.*Check proxy-url"
    ) as caught:
        transport.get("/version")

    told = str(caught.value).lower()
    assert ("authentication" if fault == "wrong password" else "refused") in told
    assert "hunter2" not in told
