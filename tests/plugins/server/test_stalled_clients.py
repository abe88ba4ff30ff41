"""`serve --http` and clients that start a request and do not finish it."""

import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import httpx2
import pytest

from kit import Folder, serving

TOKEN = "a-token-for-the-tests"
BEARER = f"Authorization: Bearer {TOKEN}\r\n"
ROUTES = ("/mcp", "/a2a", "/ui/session", "/ui/static/app.js", "/ui/start")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("stalled"))
    project.skill("nap", "", "import asyncio\nasync def main(): await asyncio.sleep(13)")
    with serving(project, env={"SKILLPIN_TOKEN": TOKEN}) as process:
        yield process


def connect(server, text):
    client = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=20)
    client.sendall(text.encode())
    return client


def head(path, size, more=""):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n{more}\r\n"


def is_dropped(client):
    try:
        while select.select([client], [], [], 0)[0]:
            if not client.recv(65536):
                return True
    except ConnectionError:
        return True
    return False


def test_a_large_post_without_the_token_is_refused_before_its_body_is_sent(server):
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(server, head(path, 4 * 2**20))) for path in ROUTES * 20]
        assert [client.recv(12)[-3:] for client in clients] == [b"401", b"401", b"413", b"413", b"401"] * 20
    unmeasured = httpx2.post(f"{server.url}/ui/session", content=iter([b" " * 2**20]), verify=False)
    assert unmeasured.status_code == 413


def test_stalled_clients_are_dropped_and_a_slow_call_or_a_steady_upload_is_not(server):
    starts = ["", "POST /mcp HTTP/1.1\r\nX-Slow: ", head("/mcp", 0) + "GET /"]
    starts += [head(path, size, token) + "{" for path in ROUTES for size in (1000, 2**22) for token in ("", BEARER)]
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "demo__nap", "arguments": {}}}
    call["params"]["_meta"] = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {"Authorization": f"Bearer {TOKEN}", "Accept": "application/json, text/event-stream"}
    headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "demo__nap"}

    def steady():
        for _ in range(26):
            yield b" " * 8192
            time.sleep(0.5)

    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        options = {"headers": headers, "verify": False, "timeout": 60}
        slow_call = threads.submit(httpx2.post, f"{server.url}/mcp", json=call, **options)
        upload = threads.submit(httpx2.post, f"{server.url}/ui/session", content=steady(), **options)
        silent = [stack.enter_context(connect(server, start)) for start in starts]
        dripping = [stack.enter_context(connect(server, start)) for start in starts]
        waiting, deadline = {*silent, *dripping}, time.monotonic() + 30
        while waiting and time.monotonic() < deadline:
            time.sleep(0.5)
            waiting = {client for client in waiting if not is_dropped(client)}
            for client in waiting.intersection(dripping):
                with suppress(ConnectionError):
                    client.sendall(b"a")
        assert len(waiting) == 0
        assert '"isError":false' in slow_call.result().text
        assert upload.result().json()["error"]["code"] == "bad-token"
