"""`serve`, as clients of both generations of MCP see it."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import jsonschema_rs
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.shared.exceptions import MCPError

import skillpin
from kit import ENVIRONMENT, Folder, add_work, finish, serving, wait_for, work
from skillpin_plugins.mcp.tools import Tools
from skillpin_plugins.server.exposed import find_exposed_tools
from skillpin_plugins.server.service import MAX_CALLS, RefusalError, Service

MODES = pytest.mark.parametrize("mode", ["legacy", "auto"])
TOKEN = "a-token-for-the-tests"
ADD = "description: Add two numbers.\nwhen: You need a sum.\ninputs: {a: integer, b: {type: integer, default: 1}}\noutputs: {sum: integer}"
TREE = """
import enum, pydantic
class Shade(enum.Enum):
    dark = "dark"
    light = "light"
class Node(pydantic.BaseModel):
    name: str
    children: list["Node"] = []
    @pydantic.computed_field
    @property
    def size(self) -> int:
        return 1 + sum(child.size for child in self.children)
def main(shade: Shade) -> dict[str, Node]:
    return {"tree": Node(name=shade.value, children=[Node(name="leaf")])}
"""
TYPES = """
name: demo
version: 1.0.0
types:
  Shade: {enum: [dark, light]}
  Node: {type: object, properties: {name: string, size: integer, children: "Node[]"}, required: [name, size]}
"""


def add_skills(project):
    project.write("skill_packs/demo/pack.yaml", TYPES)
    project.skill("add", ADD, "def main(a: int, b: int = 1) -> int: return a + b")
    project.skill("tree", "inputs: {shade: Shade}\noutputs: {tree: Node}", TREE)
    project.skill(
        "boom", "", "import skillpin\ndef main(ctx: skillpin.Context): raise ValueError(ctx.secret('API_KEY'))"
    )
    project.skill(
        "slow",
        "",
        "import skillpin\ndef main(ctx: skillpin.Context):\n  for n in (0, 5, 5, 10): ctx.progress(n, 10, 'on')",
    )
    project.skill(
        "ask",
        "inputs: {schema: {}}\noutputs: {answer: {}}",
        "import skillpin\nasync def main(ctx: skillpin.Context, schema): return {'answer': await ctx.ask('Which?', schema)}",
    )
    add_work(project)
    add_work(project, "approve: Sure?", name="guarded")
    steps = "  first: {uses: demo/add@1.0.0, with: {a: 1}}\n  each: {uses: demo/add@1.0.0, for_each: [1, 2], needs: first, with: {a: '${{ item }}'}}\n"
    project.flow(
        "description: Sum things.\nsteps:\n" + steps + "outputs: {n: '${{ steps.first.outputs.sum }}'}", "sums"
    )
    ask = "{uses: demo/ask@1.0.0, with: {schema: string}}"
    both = "outputs: {both: ['${{ steps.a.outputs.answer }}', '${{ steps.b.outputs.answer }}']}"
    project.flow(f"steps: {{a: {ask}, b: {ask}}}\n{both}", "two")
    project.flow("steps:\n" + work("pay", "approve: Pay it?"), "pay")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("served"))
    add_skills(project)
    project.write("skillpin.yaml", "record: summary")
    names = ["--allow-host", "One.test:8000", "--allow-host", "https://two.test/mcp"]
    with serving(project, *names, env={"SKILLPIN_TOKEN": TOKEN, "API_KEY": "hunter2-hunter2"}) as process:
        process.project = project
        yield process


@asynccontextmanager
async def over_http(server, **options):
    from mcp.client.streamable_http import streamable_http_client

    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, verify=False)
    async with (
        http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http), cache=None, **options) as client,
    ):
        yield client


def over_stdio(project, *arguments, **options):
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "skillpin", "serve", "--project", str(project.root), *arguments],
        env=ENVIRONMENT,
        cwd="/",
    )
    return Client(command, cache=None, **options)


def call(server, name, inputs=None, progress=None, **options):
    async def once():
        async with over_http(server, **options) as client:
            return await client.call_tool(name, inputs, progress_callback=progress)

    return asyncio.run(once())


def journal(project, run_id):
    with skillpin.Project(project.root) as opened:
        return opened.get_run(run_id)


def answering(*replies):
    """An elicitation callback, which keeps what it was `asked`."""
    left = list(replies)

    async def callback(context, params):
        callback.asked.append(params)
        reply = left.pop(0)
        return types.ElicitResult(action="accept", content=reply) if reply else types.ElicitResult(action="decline")

    callback.asked = []
    return callback


@MODES
def test_a_call_is_a_journaled_run_whose_result_names_it(server, mode):
    result = call(server, "demo__add", {"a": 2}, mode=mode)
    assert (result.structured_content, result.content[0].text, result.meta["skillpin/pin"]) == (
        {"sum": 3},
        '{"sum": 3}',
        "demo/add@1.0.0",
    )
    run = journal(server.project, result.meta["skillpin/run_id"])
    assert (run.status, run.inputs, run.caller["via"]) == ("succeeded", {"a": 2, "b": 1}, "mcp")


def test_null_for_an_optional_input_is_left_out(server):
    assert call(server, "demo__add", {"a": 2, "b": None}).structured_content == {"sum": 3}
    assert call(server, "demo__add", {"a": None}).meta["skillpin/error"]["code"] == "bad-input"


def test_a_flow_whose_name_no_tool_may_have_is_still_told_by_it(project):
    add_work(project)
    project.flow("description: Sum up the week.\nsteps:\n" + work("a"), "周报")

    async def listed(opened):
        tools = Tools(Service(opened, ["周报"], False))
        with pytest.raises(RefusalError, match=r"Did you mean flow______90290447\?"):
            await tools.find("周报")
        return (await tools.list(None, None)).tools

    with skillpin.Project(".") as opened:
        (tool,) = asyncio.run(listed(opened))
    assert (tool.name, tool.title, tool.annotations.title) == ("flow______90290447", "周报", "周报")
    assert tool.description == "周报: Sum up the week."


@MODES
def test_schemas_have_an_object_root_and_no_reference_and_results_fit_them(server, mode):
    async def listed():
        async with over_http(server, mode=mode) as client:
            return {tool.name: tool for tool in (await client.list_tools()).tools}

    tools = asyncio.run(listed())
    assert set(tools) == {
        *(f"demo__{name}" for name in ("add", "tree", "boom", "slow", "ask", "work", "guarded")),
        "flow__sums",
        "flow__pay",
        "flow__two",
    }
    assert tools["demo__add"].description == "Add two numbers.\nUse when: You need a sum."
    assert tools["demo__tree"].input_schema["properties"] == {"shade": {"enum": ["dark", "light"]}}
    assert tools["flow__sums"].output_schema["properties"] == {"n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}
    schemas = [schema for tool in tools.values() for schema in (tool.input_schema, tool.output_schema)]
    assert ({schema["type"] for schema in schemas}, "$ref" in json.dumps(schemas)) == ({"object"}, False)
    tree = call(server, "demo__tree", {"shade": "dark"}, mode=mode).structured_content
    assert (tree["tree"]["size"], jsonschema_rs.is_valid(tools["demo__tree"].output_schema, tree)) == (2, True)


@pytest.mark.parametrize(
    ("name", "inputs", "text"),
    [
        ("demo__add", {"a": "x"}, 'error[bad-input] input "a": expected an integer, got a string: "x".'),
        ("demo__add", {"a": 1, "c": 2}, 'error[unknown-input] demo/add@1.0.0 has no input "c". It takes: a, b.'),
        ("demo__ad", {}, 'error[unknown-tool] there is no tool "demo__ad". Did you mean demo__add'),
        ("std__read_text", {"path": "flows/sums.yaml"}, 'error[unknown-tool] there is no tool "std__read_text".'),
        ("demo__work", {"name": "db", "fails": 1}, 'error[DOWN] db is down\ndata: {"attempt": 1}\nrun: 20'),
        ("demo__boom", {}, 'error[exception] ValueError: ***\ndata: {"type": "ValueError"}\nrun: 20'),
    ],
)
def test_a_failure_is_a_tool_error_without_traceback_or_secret(server, name, inputs, text):
    result = call(server, name, inputs)
    assert (result.is_error, result.content[0].text[: len(text)]) == (True, text)
    assert not re.search("(?i)traceback|hunter2", result.model_dump_json())


@MODES
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("demo__slow", [(0, 10, "on"), (5, 10, "on"), (10, 10, "on")]),
        ("flow__sums", [(1, 2, "first"), (1.5, 2, "each"), (2, 2, "each")]),
    ],
)
def test_progress_only_rises(server, mode, name, expected):
    told = []

    async def progress(*report):
        told.append(report)

    call(server, name, progress=progress, mode=mode)
    assert told == expected


@MODES
def test_cancelling_a_call_cancels_its_run(server, mode):
    async def give_up():
        async with over_http(server, mode=mode) as client:
            task = asyncio.create_task(client.call_tool("demo__work", {"name": mode, "gate": "never"}))
            await asyncio.to_thread(wait_for, lambda: mode in server.project.lines())
            with skillpin.Project(server.project.root) as opened:
                (run,) = opened.runs(status="running")
            task.cancel()
            await asyncio.to_thread(wait_for, lambda: journal(server.project, run.id).status != "running")
            return journal(server.project, run.id).status

    assert asyncio.run(give_up()) == "cancelled"


@MODES
@pytest.mark.parametrize(
    ("schema", "fields", "replies", "answer"),
    [
        ({"type": "string", "pattern": "^b"}, {"answer": {"type": "string"}}, [{"answer": "a"}, {"answer": "b"}], "b"),
        (
            {"type": "object", "properties": {"n": {"type": "integer"}}},
            {"n": {"type": "integer"}},
            [{"n": 4}],
            {"n": 4},
        ),
        (
            {"type": "array", "items": {"oneOf": [{"const": "a", "title": "A"}, {"const": "b"}]}},
            {
                "answer": {
                    "type": "array",
                    "items": {"type": "string", "anyOf": [{"const": "a", "title": "A"}, {"const": "b", "title": "b"}]},
                }
            },
            [{"answer": ["b"]}],
            ["b"],
        ),
        (
            {"type": "array"},
            {"answer": {"type": "string", "description": 'JSON that fits {"type": "array"}'}},
            [{"answer": "[1]"}],
            [1],
        ),
    ],
)
def test_a_question_is_an_elicitation_and_a_misfit_is_asked_again(server, mode, schema, fields, replies, answer):
    callback = answering(*replies)
    result = call(server, "demo__ask", {"schema": schema}, mode=mode, elicitation_callback=callback)
    assert (result.structured_content, callback.asked[0].requested_schema["properties"]) == ({"answer": answer}, fields)
    assert ["does not fit" in each.message for each in callback.asked] == [False, True][: len(replies)]
    assert journal(server.project, result.meta["skillpin/run_id"]).answers[0]["by"] == "an MCP client"


@MODES
def test_a_declined_question_cancels_the_run_and_one_that_cannot_be_asked_leaves_it_paused(server, mode):
    declined = call(server, "demo__ask", {"schema": "string"}, mode=mode, elicitation_callback=answering(None))
    unasked = call(server, "demo__ask", {"schema": "string"}, mode=mode)
    runs = [journal(server.project, result.meta["skillpin/run_id"]) for result in (declined, unasked)]
    assert ([run.status for run in runs], declined.is_error, unasked.is_error) == (["cancelled", "paused"], True, True)
    assert f"skillpin answer {runs[1].id} VALUE --question q1" in unasked.content[0].text


@MODES
def test_several_questions_at_once_each_get_their_own_answer(server, mode):
    callback = answering({"answer": "x"}, {"answer": "y"})
    result = call(server, "flow__two", mode=mode, elicitation_callback=callback)
    assert (sorted(result.structured_content["both"]), len(callback.asked)) == (["x", "y"], 2)


@pytest.mark.parametrize("tool", ["flow__pay", "demo__guarded"])
def test_a_caller_is_not_asked_for_an_approval(server, tool):
    callback = answering({"answer": True})
    result = call(server, tool, elicitation_callback=callback)
    assert (callback.asked, result.meta["skillpin/error"]["code"]) == ([], "paused")


def test_a_request_state_opens_only_the_run_that_it_came_from(server):
    async def forge():
        async with over_http(server, elicitation_callback=answering()) as client:

            async def send(name="demo__ask", **more):
                return await client.session.call_tool(name, {"schema": "string"}, allow_input_required=True, **more)

            mine, theirs = (await send()).request_state.split(), (await send()).request_state.split()
            replies = {"q1": types.ElicitResult(action="accept", content={"answer": "x"})}
            for name, state in (
                ("demo__ask", f"0 {theirs[1]} {mine[2]}"),
                ("demo__ask", f"0 {theirs[1]}"),
                ("demo__add", " ".join(mine)),
            ):
                with pytest.raises(MCPError, match="not that of a call of this tool"):
                    await send(name, request_state=state, input_responses=replies)
            return [await send(request_state=" ".join(mine), input_responses=replies) for _ in range(2)]

    assert [result.structured_content for result in asyncio.run(forge())] == [{"answer": "x"}] * 2


def test_a_hundred_clients_at_once_each_get_their_own_result(server):
    async def crowd():
        connected, gate = asyncio.Barrier(100), server.project.root / "crowd"

        async def one(n):
            async with over_http(server, mode=("legacy", "auto")[n % 2]) as client:
                await connected.wait()
                return (
                    await client.call_tool("demo__work", {"name": f"client {n}", "gate": "crowd"})
                ).structured_content

        everyone = asyncio.gather(*map(one, range(100)))
        await asyncio.to_thread(
            wait_for, lambda: everyone.done() or sum("client" in line for line in server.project.lines()) == 100, 120
        )
        gate.touch()
        return await everyone

    assert [result["name"] for result in asyncio.run(crowd())] == [f"client {n}" for n in range(100)]


@pytest.mark.parametrize("path", ["/mcp", "/.well-known/agent-card.json", "/a2a", "/"])
@pytest.mark.parametrize(
    ("headers", "size", "status"),
    [
        ({"Authorization": ""}, 2, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 2, 401),
        ({"Host": "example.test"}, 2, 421),
        ({"Host": "localhost.example.test"}, 2, 421),
        ({"Origin": "http://example.test"}, 2, 403),
        ({"Origin": "http://127.0.0.1:1"}, 2, 403),
        ({"Origin": "null"}, 2, 403),
        ({}, 4 * 2**20 + 1, 413),
    ],
)
def test_every_route_is_guarded(server, path, headers, size, status):
    headers = {"Authorization": f"Bearer {TOKEN}", **headers}
    for body in (b" " * size, iter([b" " * size])):
        assert httpx2.post(server.url + path, headers=headers, content=body, verify=False).status_code == status


@pytest.mark.parametrize("host", ["one.test:8000", "two.test"])
def test_an_allowed_name_may_have_been_given_with_its_port_or_as_a_url(server, host):
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": host}
    assert httpx2.get(f"{server.url}/.well-known/agent-card.json", headers=headers, verify=False).status_code == 200


def test_it_refuses_to_start_unsafely_or_on_a_pattern_that_names_nothing(project):
    assert (
        "error[missing-token]" in project("serve", "--http", 0, "--host", "192.0.2.1", env={"SKILLPIN_TOKEN": ""}).err
    )
    assert "Add --http PORT." in project("serve", "--allow-host", "one.test").err
    outcome = project("serve", "--expose", "demo/ad")
    assert (outcome.code, outcome.out, outcome.err.splitlines()[0]) == (
        2,
        "",
        'error[unknown-skill] --expose "demo/ad" names nothing',
    )


@MODES
def test_clients_are_told_of_a_reload_and_need_not_list_again(project, mode):
    project.skill("add", ADD, "def main(a: int, b: int = 1) -> int: return a + b")

    async def edit():
        told = asyncio.Event()

        async def hear(message):
            if isinstance(message, types.ToolListChangedNotification):
                told.set()

        async with over_stdio(project, mode=mode, message_handler=hear) as client:
            assert client.server_capabilities.tools.list_changed
            assert (await client.call_tool("demo__add", {"a": 1})).structured_content == {"sum": 2}
            if mode == "legacy":
                project.skill("new", "outputs: {n: integer}", "def main() -> int: return 7")
                await asyncio.wait_for(told.wait(), 30)
            else:
                async with client.listen(tools_list_changed=True) as events:
                    project.skill("new", "outputs: {n: integer}", "def main() -> int: return 7")
                    await asyncio.wait_for(anext(aiter(events)), 30)
            assert (await client.call_tool("demo__new")).structured_content == {"n": 7}
            project.skill("add", ADD, "def main(a: int, b: int = 1) -> int: return a - b", version="1.1.0")
            while (result := await client.call_tool("demo__add", {"a": 1})).meta["skillpin/pin"] == "demo/add@1.0.0":
                assert not result.is_error
            assert result.structured_content == {"sum": 0}

    asyncio.run(edit())


def test_the_catalog_searches_describes_and_calls_only_what_is_exposed(project):
    add_skills(project)

    async def browse():
        options = {"elicitation_callback": answering({"answer": True}, None)}
        async with over_stdio(
            project, "--catalog", "--caller-approves", "--expose", "demo/a*", "--expose", "flow__*", **options
        ) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["search", "describe", "call"]
            found = (await client.call_tool("search", {"query": 'adding "numbers', "limit": None})).structured_content
            assert [each["name"] for each in found["results"]] == ["demo__add"]
            assert (await client.call_tool("describe", {"name": "demo__add"})).structured_content["inputs"][
                "required"
            ] == ["a"]
            assert (
                await client.call_tool("call", {"name": "demo/add@1.0.0", "inputs": {"a": 4}})
            ).structured_content == {"sum": 5}
            calls = [
                ("call", {"name": "demo__work"}),
                ("describe", {"name": "demo__work"}),
                ("call", {}),
                ("call", {"name": "flow__pay"}),
                ("call", {"name": "flow__pay"}),
            ]
            return [(await client.call_tool(*each)).meta.get("skillpin/error", {}).get("code") for each in calls]

    assert asyncio.run(browse()) == ["unknown-tool", "unknown-tool", "bad-input", None, "rejected"]


NOISY = """
import asyncio, os, subprocess, sys
print("on import")
async def main(wait: bool) -> str:
    os.write(1, b"on the descriptor\\n")
    read = subprocess.check_output([sys.executable, "-c", "import sys; print(repr(sys.stdin.read()))"], text=True)
    open("log", "w").write("started")
    await asyncio.sleep(600 * wait)
    return read
"""


@pytest.mark.parametrize("end", ["stdin", "signal"])
def test_stdout_holds_only_json_rpc_and_the_end_leaves_a_run_resumable(project, end):
    project.write("skillpin.yaml", "retention: 0s")
    project.skill("noisy", "inputs: {wait: boolean}\noutputs: {read: string}", NOISY)
    old = project.run("std/chunk", text="a", size=1)
    process = project.start("serve", stdin=subprocess.PIPE)

    def send(method, number=None, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **({"id": number} if number else {})}),
            file=process.stdin,
            flush=True,
        )

    send("initialize", 1, protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"})
    assert json.loads(process.stdout.readline())["id"] == 1
    send("notifications/initialized")
    send("tools/call", 2, name="demo__noisy", arguments={"wait": False})
    assert json.loads(process.stdout.readline())["result"]["structuredContent"] == {"read": "''\n"}
    os.remove(project.root / "log")
    send("tools/call", 3, name="demo__noisy", arguments={"wait": True})
    wait_for(project.lines)
    if end == "signal":
        process.send_signal(signal.SIGTERM)
        process.wait(60)
    outcome = finish(process)
    assert all(json.loads(line)["jsonrpc"] for line in outcome.out.splitlines())
    assert (outcome.code, "on import" in outcome.err, "Traceback" in outcome.err) == (
        143 if end == "signal" else 0,
        True,
        False,
    )
    with skillpin.Project(project.root) as opened:
        assert (opened.runs()[0].status, old.id in [run.id for run in opened.runs()]) == ("interrupted", False)


def test_a_locked_server_offers_only_what_the_lock_names(project):
    add_skills(project)
    with skillpin.Project(".") as opened:
        opened.lock()
    with skillpin.Project(".", locked=True) as opened:
        assert set(find_exposed_tools(opened, [])) == {
            "demo__add",
            "demo__work",
            "demo__ask",
            "flow__sums",
            "flow__pay",
            "flow__two",
        }


def test_calls_past_the_limit_are_refused_until_others_end(project):
    add_work(project)

    async def flood(opened):
        service = Service(opened, [], False)
        offer = (await service.tools())["demo__work"]
        await service.run(offer, {}, {"via": "test"})
        waiting = [service.spawn(service.run(offer, {"gate": "go"}, {"via": "test"})) for _ in range(MAX_CALLS)]
        await asyncio.sleep(0)
        with pytest.raises(RefusalError, match="256 calls are under way"):
            await service.run(offer, {}, {"via": "test"})
        project.write("go", "")
        return {run.status for run in [*await asyncio.gather(*waiting), await service.run(offer, {}, {"via": "test"})]}

    with skillpin.Project(".") as opened:
        assert asyncio.run(flood(opened)) == {"succeeded"}


@pytest.mark.parametrize("was_called", [False, True])
def test_a_call_that_a_new_version_overtakes_gets_it_unless_it_named_the_old_one(project, was_called):
    project.skill("add", ADD, "def main(a: int, b: int = 1) -> int: return a + b")

    async def overtaken(opened):
        service = Service(opened, [], False)
        offer = (await service.tools())["demo__add"]
        if was_called:
            await service.run(offer, {"a": 1}, {"via": "test"})
        project.skill("add", ADD, "def main(a: int, b: int = 1) -> int: return a - b", version="1.1.0")
        wait_for(lambda: "demo/add@1.1.0" in {str(each.pin) for each in opened.skills()})
        with pytest.raises(RefusalError, match=r"demo/add@1\.0\.0 is not at hand"):
            await service.run(offer.exact, {"a": 1}, {"via": "test"})
        return await service.run(offer, {"a": 1}, {"via": "test"})

    with skillpin.Project(".", watch=True) as opened:
        run = asyncio.run(overtaken(opened))
    assert (run.flow, run.outputs) == ("demo/add@1.1.0", {"sum": 0})


def test_callers_get_the_warnings_of_steps_and_not_those_for_the_owner(project):
    add_work(project)
    project.write("skill_packs/demo/far/skill.yaml", "name: far\nversion: 1.0.0\na2a: {agent: far, skill: it}")
    doubt = work("a", "checks: [{that: outputs.attempt > 1, message: In doubt., severity: warn}]")
    project.flow(f"steps:\n{doubt}  b: {{uses: demo/far@1.0.0, if: false}}")
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        project.write("skillpin.yaml", f"a2a: {{far: {{url: 'http://127.0.0.1:{down.getsockname()[1]}'}}}}")
        with serving(project, "--expose", "flow__main") as server:
            result = call(server, "flow__main")
            message = {
                "messageId": "m",
                "role": "ROLE_USER",
                "parts": [{"data": {"skill": "flow__main", "inputs": {}}}],
            }
            body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
            task = httpx2.post(f"{server.url}/a2a", json=body, headers={"A2A-Version": "1.0"}, timeout=60).json()[
                "result"
            ]["task"]
    for run_id in (result.meta["skillpin/run_id"], task["id"]):
        assert [each["step"] for each in journal(project, run_id).warnings] == [None, "a"]
    (warning,) = task["metadata"]["warnings"]
    assert (warning["step"], [each.text for each in result.content[1:]]) == (
        "a",
        [f"warning[{warning['code']}] In doubt."],
    )
