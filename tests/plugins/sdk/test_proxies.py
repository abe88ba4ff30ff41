"""A proxy in the environment is used, and is named when a request through it fails."""

import json
import os
import select
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager

import pytest

from httpkit import define, start
from skillpin_plugins.sdk.proxies import proxy_note

web = pytest.fixture(start, name="web")


@pytest.fixture(autouse=True)
def without_the_machines_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


class Socks(socketserver.BaseRequestHandler):
    """SOCKS 5 with no password, to ports of this machine."""

    def handle(self):
        client = self.request
        client.recv(16)
        client.sendall(b"\x05\x00")
        (port,) = struct.unpack("!H", client.recv(64)[-2:])
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as target:
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            while data := (ready := select.select([client, target], [], [])[0][0]).recv(65536):
                (target if ready is client else client).sendall(data)


class NoSocks(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(16)
        self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")


@contextmanager
def listening(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.ports = True, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(params=["http", "socks5", "socks", "no socks"])
def broken_proxy(request, monkeypatch):
    """A proxy that is down, has an unknown scheme, or speaks another protocol. Gives it as a message shows it."""
    with socket.socket() as deaf, listening(NoSocks) as other:
        deaf.bind(("127.0.0.1", 0))
        scheme, port = request.param, deaf.getsockname()[1]
        if scheme == "no socks":
            scheme, port = "socks5", other.server_address[1]
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@127.0.0.1:{port}")
        yield f"the proxy {scheme}://127.0.0.1:{port}, which ALL_PROXY names"


def test_a_service_is_reached_through_socks(project, web, monkeypatch):
    define(project, web.url)
    with listening(Socks) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        assert project.run("mes/get").outputs == {"text": "ok"}
    assert proxy.ports == [web.server_port]


@pytest.mark.parametrize("kind", ["http", "mcp", "a2a", "prompt"])
def test_a_broken_proxy_is_named_once_and_without_its_password(project, web, broken_proxy, kind):
    specs = {"http": "{service: far, path: /}", "mcp": "{server: far, tool: t}", "a2a": "{agent: far, skill: s}"}
    settings = {kind: {"far": {"url": web.url}}}
    if kind == "prompt":
        settings = {"models": {"default": {"model": "m", "base_url": web.url}}}
        project.write("skill_packs/far/it/prompt.md", "Hello.")
    project.write("skillpin.yaml", json.dumps(settings))
    project.write("skill_packs/far/pack.yaml", "name: far\nversion: 1.0.0")
    implementation = f"{kind}: {specs.get(kind, 'prompt.md')}"
    project.write(
        "skill_packs/far/it/skill.yaml", f"name: it\nversion: 1.0.0\n{implementation}\noutputs: {{a: string}}"
    )
    error = project.run("far/it").error
    assert error["code"] == ("model-error" if kind == "prompt" else "connection")
    assert error["message"].count(broken_proxy) == 1
    assert "hunter2" not in error["message"]


@pytest.mark.parametrize(("status", "is_named"), [(407, True), (502, True), (404, False)])
def test_a_status_that_may_be_the_proxys_own_names_it(project, web, monkeypatch, status, is_named):
    web.replies = [(status, {}, b"")]
    monkeypatch.setenv("http_proxy", web.url)
    define(project, web.url)
    assert (f"the proxy {web.url}, which http_proxy names" in project.run("mes/get").error["message"]) == is_named


@pytest.mark.parametrize(
    ("url", "exempt", "is_named"),
    [
        ("http://api.example.org/v1", "", True),
        ("https://api.example.org/v1", "", False),
        ("http://api.example.org:81", "localhost, example.org", False),
        ("http://api.example.org", "*.example.org", False),
        ("http://10.1.2.3", "10.0.0.0/8", False),
        ("http://[::1]:81", "::1", False),
        ("http://11.1.2.3", "10.0.0.0/8", True),
    ],
)
def test_a_proxy_that_is_not_on_the_way_is_not_named(monkeypatch, url, exempt, is_named):
    monkeypatch.setenv("HTTP_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert bool(proxy_note(url)) == is_named
