"""Two replicas of `serve` behind a round-robin proxy, and two workers, on Temporal and S3. They share no folder."""

import asyncio
import json
import re
import secrets
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from eventkit import worker
from kit import serving, wait_for
from mcp_caller import Caller, message, messages_in
from oidckit import identity_provider
from plugins.a2a import test_a2a_server as a2a
from proxy import RoundRobin
from s3_server import BUCKET
from temporal_kit import OnTemporal
from webkit import Page

pytestmark = pytest.mark.services

TOKENS = {"ci": "the-token-of-ci", "other": "the-token-of-another", "ops": "the-token-of-ops"}
ROLES = {"ci": "caller", "other": "caller", "ops": "admin"}
# `world` stands for what a skill acts on. It notes there which process it is, and waits for a gate to be opened.
ACT = """
import asyncio, os, pathlib, skillpin
async def main(ctx: skillpin.Context, world, name, waits=False):
    with open(f"{world}/log", "a") as log:
        print(name, os.getpid(), file=log)
    ctx.progress(1, 2, f"{name} is half done")
    while waits and not pathlib.Path(world, "go").exists():
        await asyncio.sleep(0.02)
    return name
"""
LARGE = "import random\ndef main(): return random.Random(1).randbytes(400_000).hex()"
SHOUT = """
import skillpin
def main(doc: skillpin.File):
    return skillpin.File.from_bytes(doc.read_bytes().upper(), name=doc.name)
"""
ORDER = """
inputs: {world: string, doc: file}
steps:
  reserve: {uses: demo/act@1.0.0, with: {world: '${{ inputs.world }}', name: reserve}}
  large: {uses: demo/large@1.0.0, needs: reserve}
  pack: {uses: demo/act@1.0.0, needs: large, with: {world: '${{ inputs.world }}', name: pack, waits: true}}
  pay:
    uses: demo/act@1.0.0
    needs: pack
    approve: Pay?
    approver: other
    with: {world: '${{ inputs.world }}', name: pay}
  label: {uses: demo/shout@1.0.0, needs: pay, with: {doc: '${{ inputs.doc }}'}}
outputs: {size: '${{ steps.large.outputs.text | length }}', label: '${{ steps.label.outputs.doc }}'}
"""
ASKS = """
inputs: {world: string}
steps:
  wait: {uses: demo/act@1.0.0, with: {world: '${{ inputs.world }}', name: wait, waits: true}}
  ask: {uses: std/ask@1.0.0, needs: wait, with: {question: 'Colour?'}}
outputs: {colour: '${{ steps.ask.outputs.answer }}'}
"""


class Site:
    """The machines. Each has its own copy of the project, with its own journal and snapshots."""

    def __init__(self, folder, temporal, s3, provider):
        self.provider, self.s3, self.queue = provider, s3, secrets.token_hex(8)
        self._folder, self._temporal = folder, temporal
        self.stack = ExitStack()
        self.workers = [self.new_worker() for _ in range(2)]
        self.replicas = [self.new_replica() for _ in range(2)]
        self.proxy = self.stack.enter_context(RoundRobin(*(replica.url for replica in self.replicas)))

    def new_machine(self):
        machine = OnTemporal(self._folder / secrets.token_hex(4), self._temporal, "heartbeat: 5s", self.queue)
        tokens = {name: {"token": token, "role": ROLES[name]} for name, token in TOKENS.items()}
        access = json.dumps({"tokens": tokens, "oidc": self.provider.settings()})
        machine.write("skillpin.yaml", f"files: {{url: 's3://{BUCKET}/{self.queue}'}}\naccess: {access}")
        contract = "inputs: {world: string, name: string, waits: {default: false}}\noutputs: {name: string}"
        machine.skill("act", contract, ACT)
        machine.skill("large", "outputs: {text: string}", LARGE)
        machine.skill("shout", "inputs: {doc: file}\noutputs: {doc: file}", SHOUT)
        machine.write("flows/order.yaml", ORDER)
        machine.write("flows/asks.yaml", ASKS)
        return machine

    def new_replica(self):
        return self.stack.enter_context(serving(self.new_machine(), "--wait", "1s", env=self.s3))

    def new_worker(self):
        return self.stack.enter_context(worker(self.new_machine(), env=self.s3))

    def restore(self):
        """Put a new machine in the place of each that was lost."""
        self.workers = [each if each.poll() is None else self.new_worker() for each in self.workers]
        self.replicas = [each if each.poll() is None else self.new_replica() for each in self.replicas]
        self.proxy.urls = [replica.url for replica in self.replicas]

    def upload(self, content, server=None):
        url = f"{(server or self.proxy).url}/files?name=a.txt"
        return {"uri": httpx2.post(url, content=content, headers=bearer("ci"), verify=False, timeout=60).json()["uri"]}

    @contextmanager
    def page(self, name, role):
        with Page(self.proxy.url) as page:
            self.provider.sign_in(page, name, role)
            yield page


@pytest.fixture(scope="module")
def machines(tmp_path_factory, temporal, s3):
    with identity_provider() as provider:
        site = Site(tmp_path_factory.mktemp("site"), temporal, s3, provider)
        with site.stack:
            yield site


@pytest.fixture
def site(machines):
    machines.restore()
    return machines


class World:
    def __init__(self, path):
        self.path = str(path)
        self._log = path / "log"
        self._log.touch()

    def acts(self):
        return [line.split()[0] for line in self._log.read_text().splitlines()]

    def doer(self, name):
        """The id of the process that begins an act, once one has."""
        return int(wait_for(lambda: re.search(rf"{name} (\d+)\n", self._log.read_text()), 90, 0.05)[1])

    def go(self):
        self._log.with_name("go").touch()


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def bearer(name):
    return {"Authorization": f"Bearer {TOKENS[name]}"}


def call(caller, tool, **inputs):
    return caller.ask("tools/call", name=tool, arguments=inputs)


def until_result(caller, run_id, is_ready=lambda meta: meta["skillpin/status"] == "succeeded"):
    def result():
        reply = call(caller, "run_result", run_id=run_id)
        return is_ready(reply["_meta"]) and reply

    return wait_for(result, 90, 0.1)


def listed(page, server, route, key, **fields):
    """The entries of a list in the web view that have these fields."""
    return [each for each in page.get(f"{server.url}/ui/{route}").json()[key] if fields.items() <= each.items()]


def lose(process):
    process.kill()
    process.wait()


MACHINES = ["the replica that began it", "the other replica", "its worker", "the other worker"]


@pytest.mark.parametrize("lost", MACHINES)
def test_a_run_is_started_on_one_replica_and_approved_on_another_whichever_machine_is_lost(site, world, lost):
    ci = Caller(site.proxy, token=TOKENS["ci"])
    doc = site.upload(b"fragile")
    run_id = call(ci, "flow__order", world=world.path, doc=doc)["_meta"]["skillpin/run_id"]
    uploaded_to, started_on = site.proxy.served[-2:]
    assert uploaded_to != started_on
    packer = world.doer("pack")
    replicas = sorted(site.replicas, key=lambda replica: replica.url != started_on)
    workers = sorted(site.workers, key=lambda each: each.pid != packer)
    assert workers[0].pid == packer
    lose([*replicas, *workers][MACHINES.index(lost)])
    world.go()

    with site.page("rita", "reviewer") as page:
        (question,) = wait_for(lambda: listed(page, site.proxy, "inbox", "questions", run=run_id), 90, 0.2)
        if site.proxy.served[-1] != started_on:  # So that the next turn is the other replica's.
            page.read("runs")
        page.act("answer", id=run_id, question=question["id"], filled="true")
        assert site.proxy.served[-1] == (started_on if lost == "the other replica" else uploaded_to)
        result = until_result(ci, run_id)
        for _ in site.replicas:
            shown = page.read("run", id=run_id)
            assert (shown["status"], [answer["by"] for answer in shown["answers"]]) == ("succeeded", ["rita"])

    assert result["structuredContent"]["size"] == 800_000
    for _ in site.replicas:
        label = httpx2.get(f"{site.proxy.url}/files/{run_id}/1", headers=bearer("ci"), verify=False, timeout=60)
        assert label.content == b"FRAGILE"
    record = site.new_machine()("runs", run_id, "--json", env=site.s3).json
    assert (record["caller"]["user"], record["answers"][0]["by"]) == ("ci", "rita")
    was_cut_off = lost == "its worker"
    assert world.acts() == ["reserve", *["pack"] * (1 + was_cut_off), "pay"]
    assert [warning["code"] for warning in record["warnings"]] == ["ran-again"] * was_cut_off


@pytest.mark.parametrize("is_modern", [True, False])
def test_an_mcp_client_follows_answers_and_cancels_through_the_proxy(site, world, is_modern):
    ci = Caller(site.proxy, is_modern, TOKENS["ci"])
    answered, cancelled = (call(ci, "flow__asks", world=world.path)["_meta"]["skillpin/run_id"] for _ in range(2))
    assert call(ci, "run_result", run_id=cancelled)["_meta"]["skillpin/status"] == "running"
    call(ci, "run_result", run_id=cancelled)
    assert call(ci, "run_cancel", run_id=cancelled)["structuredContent"]["status"] in ("cancelling", "cancelled")
    world.go()
    until_result(ci, answered, lambda meta: meta["skillpin/status"] == "paused")
    call(ci, "run_result", run_id=answered, question="q1", answer="red")
    until_result(ci, cancelled, lambda meta: meta["skillpin/status"] == "cancelled")
    other = Caller(site.proxy, is_modern, TOKENS["other"])
    for _ in site.replicas:
        assert until_result(ci, answered)["structuredContent"] == {"colour": "red"}
    for _ in site.replicas:
        assert call(other, "run_result", run_id=answered)["_meta"]["skillpin/error"]["code"] == "unknown-run"


def test_the_sdks_client_keeps_its_session_through_the_proxy(site, world):
    async def conversation():
        async with (
            httpx2.AsyncClient(headers=bearer("ci"), timeout=60, verify=False) as http,
            Client(streamable_http_client(f"{site.proxy.url}/mcp", http_client=http), mode="legacy") as client,
        ):
            return [await client.call_tool("demo__act", {"world": world.path, "name": name}) for name in "abc"]

    site.proxy.served.clear()
    run_ids = [result.meta["skillpin/run_id"] for result in asyncio.run(conversation())]
    assert len(set(site.proxy.served)) == 2
    ci = Caller(site.proxy, token=TOKENS["ci"])
    assert [until_result(ci, run_id)["structuredContent"]["name"] for run_id in run_ids] == ["a", "b", "c"]


def test_the_reply_to_a_form_is_refused_aloud_by_a_replica_without_its_session(site, world):
    world.go()
    home, away = site.replicas
    ci = Caller(home, False, TOKENS["ci"], elicitation={})
    reply = ci.open("tools/call", name="flow__asks", arguments={"world": world.path}, task={})
    task_id = next(messages_in(reply))["result"]["task"]["taskId"]
    messages = messages_in(ci.open("tasks/result", taskId=task_id))
    filled = {
        "jsonrpc": "2.0",
        "id": next(messages)["id"],
        "result": {"action": "accept", "content": {"answer": "red"}},
    }
    for stray in (filled, message("notifications/cancelled", requestId=1)):
        refused = ci.http.post(f"{away.url}/mcp", json=stray)
        assert refused.status_code == 404
        assert "keep each Mcp-Session-Id on one replica" in refused.text
    assert "keep each Mcp-Session-Id on one replica" in away.log.read_text()
    assert ci.http.post("/mcp", json=filled).status_code == 202
    assert next(each for each in messages if "result" in each)["result"]["structuredContent"] == {"colour": "red"}


def test_an_a2a_task_is_listed_followed_with_its_progress_answered_and_cancelled_on_another_replica(site, world):
    first, second = (a2a.Caller(replica, **bearer("ci")) for replica in site.replicas)
    context = secrets.token_hex(16)
    task, spare = (first.send({"world": world.path}, skill="flow__asks", waits=False, contextId=context) for _ in "ab")

    def ids():
        return {each["id"] for each in second.call("ListTasks", contextId=context)["tasks"]}

    wait_for(lambda: ids() == {task["id"], spare["id"]}, 60, 0.3)
    assert a2a.state(second.call("CancelTask", id=spare["id"])) == first.state(spare) == "canceled"

    said = []
    for update in second.stream("SubscribeToTask", id=task["id"]):
        if "message" in update.get("statusUpdate", {}).get("status", {}):
            said.append(a2a.said(update["statusUpdate"]))
        if "wait: wait is half done" in said:
            world.go()
    assert said[:2] == ["wait: running", "wait: wait is half done"]
    assert "Colour?" in said[-1]
    assert a2a.outputs(second.send("red", taskId=task["id"])) == {"colour": "red"}
    assert first.state(task) == "completed"


def test_the_web_view_starts_lists_shows_and_cancels_through_the_proxy(site, world):
    with site.page("olga", "admin") as page:
        run_id = page.act("start", name="flow__asks", filled={"world": world.path})["id"]
        world.doer("wait")
        first, second = site.replicas
        wait_for(lambda: all(listed(page, each, "runs", "runs", id=run_id) for each in (first, second)), 60, 0.3)
        world.go()
        wait_for(lambda: page.get(f"{first.url}/ui/run", params={"id": run_id}).json()["status"] == "paused", 60, 0.2)
        data = page.get(f"{second.url}/ui/data", params={"id": run_id, "step": "wait", "part": "outputs"})
        assert data.json() == {"name": "wait"}
        page.act("cancel", id=run_id)
        page.until(run_id, "cancelled")
        assert page.read("run", id=run_id)["status"] == "cancelled"


def test_an_upload_is_only_for_whoever_made_it_and_only_as_it_was_named(site):
    first, second = site.replicas
    link, other_link = (site.upload(content, first)["uri"] for content in (b"mine", b"also mine"))
    crossed = f"{link.rpartition('/')[0]}/{other_link.rpartition('/')[2]}"
    tries = [("other", link), ("ci", crossed), ("ci", link[:-5]), ("ci", f"{link}/é"), ("ci", f"{link}/W10=")]
    for name, uri in tries:
        refused = call(Caller(second, token=TOKENS[name]), "demo__shout", doc={"uri": uri})
        assert refused["_meta"]["skillpin/error"]["code"] == "unknown-file"
