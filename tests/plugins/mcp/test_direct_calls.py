"""On stdio, a client's later calls go past the SDK. It must not be able to tell."""

import asyncio
import itertools
import json
import os
import re
import subprocess
import threading

import pytest

import skillpin
from kit import Folder, add_work, finish, wait_for
from skillpin_plugins.mcp.pipes import Pipes

MODERN = "2026-07-28"
KEY = "io.modelcontextprotocol/"
CAPABILITIES = {"elicitation": {"form": {}}}
WHO = {"name": "test", "version": "1"}
BY_SDK = {"unheard-of": True}  # A parameter that the SDK ignores, and that leaves the call to it.
WAY = """
import asyncio
async def main() -> bool:
    return any(task.get_coro().__qualname__.startswith("DirectCalls") for task in asyncio.all_tasks())
"""
ASK = "import skillpin\nasync def main(ctx: skillpin.Context): return {'answer': await ctx.ask('Which?', {'type': 'string'})}"
DRAW = "import skillpin\ndef main() -> skillpin.File: return skillpin.File.from_bytes(b'GIF89a', name='a.gif')"
SLOW = "import skillpin\ndef main(ctx: skillpin.Context):\n  for n in (1, 2): ctx.progress(n, 2, 'on')"


class RawClient:
    """Speaks one version of the protocol to a server of its own, and has made its first call."""

    def __init__(self, project, version):
        self.project = project
        self.version = version
        self.process = project.start("serve", stdin=subprocess.PIPE)
        self._ids = itertools.count(1)
        self.envelope = {}
        if version == MODERN:
            self.envelope = {f"{KEY}protocolVersion": version, f"{KEY}clientCapabilities": CAPABILITIES}
        else:
            params = {"protocolVersion": version, "capabilities": CAPABILITIES, "clientInfo": WHO}
            self.send(id=0, method="initialize", params=params)
            self.receive()
            self.send(method="notifications/initialized")
        assert not self.is_direct()

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def start(self, name, arguments=None, meta=None, **more):
        params = {"name": name, "arguments": arguments, "_meta": {**self.envelope, **(meta or {})}, **more}
        request_id = next(self._ids)
        self.send(id=request_id, method="tools/call", params=params)
        return request_id

    def call(self, *arguments, **options):
        """Return all that the server sends for a call. The last is the reply, without its id."""
        request_id = self.start(*arguments, **options)
        messages = [self.receive()]
        while "method" in messages[-1]:
            messages.append(self.receive())
        assert messages[-1].pop("id") == request_id
        return messages

    def is_direct(self, **options):
        return self.call("demo__way", **options)[-1]["result"]["structuredContent"]["direct"]

    def latest_status(self):
        with skillpin.Project(self.project.root) as opened:
            return opened.runs()[0].status


def add_skills(project):
    project.skill("way", "outputs: {direct: boolean}", WAY)
    project.skill("echo", "inputs: {value: {}}\noutputs: {value: {}}", "def main(value): return {'value': value}")
    project.skill("boom", "", "def main(): raise ValueError('no')")
    project.skill("draw", "outputs: {picture: file}", DRAW)
    project.skill("slow", "", SLOW)
    project.skill("ask", "outputs: {answer: {}}", ASK)
    add_work(project)


@pytest.fixture(scope="module", params=["2025-03-26", MODERN])
def client(request, tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("direct"))
    add_skills(project)
    client = RawClient(project, request.param)
    yield client
    assert "Traceback" not in finish(client.process).err


def without_run_ids(messages):
    return json.loads(re.sub(r"\d{8}-\d{6}-[0-9a-f]{8,}", "RUN", json.dumps(messages)))


def test_only_an_ordinary_call_of_the_known_client_is_direct(client):
    assert client.is_direct()
    assert client.is_direct(meta={"progressToken": 7, "vendor/call": "a"})
    assert not client.is_direct(**BY_SDK)
    assert not client.is_direct(meta={f"{KEY}clientInfo": WHO})
    assert not client.is_direct()  # The client is another again.
    assert client.is_direct()


@pytest.mark.parametrize(
    ("name", "arguments", "meta"),
    [
        ("demo__echo", {"value": {"none": None, "text": "é\u2028😀", "list": [1.5, None, 2**70]}}, None),
        ("demo__echo", {"value": None}, None),
        ("demo__echo", {"value": "long " * 50_000}, None),
        ("demo__echo", {"value": "\ud800"}, None),
        ("demo__echo", {"other": 1}, None),
        ("demo__echo", ["no", "object"], None),
        ("demo__echo", None, None),
        ("demo__boom", {}, None),
        ("demo__draw", {}, None),
        ("demo__unknown", {}, None),
        (7, {}, None),
        ("demo__slow", {}, {"progressToken": "p"}),
        ("demo__slow", {}, {"progressToken": 0}),
        ("demo__slow", {}, {"progressToken": [1]}),
        ("demo__way", {}, {f"{KEY}protocolVersion": "2099-01-01"}),
    ],
)
def test_a_call_gets_the_messages_that_the_sdk_would_send(client, name, arguments, meta):
    expected = client.call(name, arguments, meta, **BY_SDK)
    assert without_run_ids(client.call(name, arguments, meta)) == without_run_ids(expected)


def test_a_file_is_in_a_form_that_the_clients_version_has(client):
    (reply,) = client.call("demo__draw")
    assert "image" in [block["type"] for block in reply["result"]["content"]]
    assert ("resultType" in reply["result"]) == (client.version == MODERN)


def test_progress_comes_before_the_reply(client):
    *reports, _ = client.call("demo__slow", meta={"progressToken": "p"})
    assert [report["params"] for report in reports] == [
        {"progressToken": "p", "progress": done, "total": 2, "message": "on"} for done in (1, 2)
    ]


def test_a_direct_call_can_ask(client):
    reply = {"action": "accept", "content": {"answer": "this"}}
    client.start("demo__ask")
    asked = client.receive()
    if client.version == MODERN:
        client.start("demo__ask", requestState=asked["result"]["requestState"], inputResponses={"q1": reply})
    else:
        client.send(id=asked["id"], result=reply)
    assert client.receive()["result"]["structuredContent"] == {"answer": "this"}


def test_a_cancelled_call_cancels_its_run_and_gets_no_reply(client):
    request_id = client.start("demo__work", {"name": "given-up", "gate": "never"})
    wait_for(lambda: "given-up" in client.project.lines())
    client.send(method="notifications/cancelled", params={"requestId": str(request_id)})
    wait_for(lambda: client.latest_status() == "cancelled")
    assert client.is_direct()  # Its reply is the next message.


def test_a_client_that_writes_much_before_it_reads_is_answered(client):
    ids = {client.start("demo__echo", {"value": "x" * 200_000}) for _ in range(5)}
    assert {client.receive()["id"] for _ in ids} == ids
    assert client.is_direct()


def test_calls_are_answered_after_stdin_has_ended(project):
    add_skills(project)
    client = RawClient(project, MODERN)
    client.call("demo__echo", {"value": 0})
    client.start("demo__echo", {"value": 1})
    assert json.loads(finish(client.process).out)["result"]["structuredContent"] == {"value": 1}


@pytest.mark.parametrize("source", ["pipe", "file"])
def test_lines_are_whole_however_their_bytes_arrive(tmp_path, source):
    data = "\ufeffé1\r\n\n  \ntwo\u2028halves\n".encode() + b"\xff\n" + b"x" * 100_000 + b"\nlast"
    read_end, write_end = os.pipe()

    def trickle():
        with open(write_end, "wb", buffering=0) as pipe:
            for part in (*(data[n : n + 1] for n in range(30)), data[30:]):
                pipe.write(part)

    async def read(descriptor):
        lines = []
        ended = asyncio.Event()
        Pipes(descriptor, descriptor, lines.append, ended.set)
        await ended.wait()
        return lines

    if source == "pipe":
        threading.Thread(target=trickle).start()
    else:
        os.close(write_end)
        (tmp_path / "lines").write_bytes(data)
    with open(read_end, "rb") as pipe, open(tmp_path / "lines", "rb") if source == "file" else pipe as stdin:
        lines = asyncio.run(read(stdin.fileno()))
    assert lines == ["é1", "two\u2028halves", "\ufffd", "x" * 100_000, "last"]
