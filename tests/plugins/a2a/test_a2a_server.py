"""`skillpin serve` as an A2A agent, spoken to in raw JSON-RPC."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir

import httpx
import pytest

import skillpin
from kit import Folder, add_work, serving, wait_for, work
from skillpin_plugins.a2a.extension import CHAIN, URI, identity

CARD = "/.well-known/agent-card.json"
SECRET = "hunter2-hunter2"
ORDER = """
import skillpin
async def main(ctx: skillpin.Context):
    count = await ctx.ask("How many?", {"type": "integer", "minimum": 1})
    return {"order": repr([count, await ctx.ask("And spares?", "integer")])}
"""
SHAPES = """
inputs:
  rows: {type: array, items: {type: object, properties: {n: {type: integer}, x: {type: number}, either: {anyOf: [{type: integer}, {type: string}]}}}}
  free: {default: null}
outputs: {seen: string, rows: {}}
"""


class Caller:
    def __init__(self, server, **headers):
        self.http = httpx.Client(base_url=server.url, headers={"A2A-Version": "1.0", **headers}, timeout=60)

    def call(self, method, **params):
        reply = self.http.post("/a2a", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()
        return reply.get("result") or reply["error"]

    def stream(self, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        with self.http.stream("POST", "/a2a", json=body) as response:
            yield from (json.loads(line[5:])["result"] for line in response.iter_lines() if line.startswith("data:"))

    def send(self, *parts, waits=True, **fields):
        reply = self.call(
            "SendMessage", message=message(*parts, **fields), configuration={"returnImmediately": not waits}
        )
        return reply.get("task", reply)

    def state(self, task):
        return state(self.call("GetTask", id=task["id"]))


def message(*parts, skill=None, **fields):
    parts = [
        {"text": part} if isinstance(part, str) else part if "mediaType" in part else {"data": part} for part in parts
    ]
    return {
        "messageId": str(uuid.uuid4()),
        "role": "ROLE_USER",
        "parts": parts,
        "metadata": {"skill": skill} if skill else {},
        **fields,
    }


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower()


def said(task):
    return task["status"]["message"]["parts"][0]["text"]


def outputs(task):
    assert state(task) == "completed", task
    return task["artifacts"][0]["parts"][0]["data"]


def fill(project):
    add_work(project)
    project.skill(
        "greet",
        "description: Greet someone.\ninputs: {name: string, times: {type: integer, minimum: 1, default: 1}}\noutputs: {text: string}",
        "import skillpin\ndef main(ctx: skillpin.Context, name, times=1) -> str:\n    ctx.progress(1, 2, 'half way')\n    return f'Hello, {name}!' * times",
        version="1.2.0",
    )
    project.skill("order", "outputs: {order: string}", ORDER)
    project.skill(
        "shapes",
        SHAPES,
        "import json\ndef main(rows, free=None):\n    return {'seen': json.dumps([rows, free], sort_keys=True), 'rows': rows}",
    )
    project.skill(
        "crash",
        "",
        "import skillpin\ndef main(ctx: skillpin.Context):\n    raise ValueError('no luck with ' + ctx.secret('KEY'))",
    )
    add_work(project, "approve: Sure?", name="vetted")
    project.flow("name: pay\nsteps:\n" + work("paid", "approve: 'Pay it?'"), "pay")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    fill(project := Folder(tmp_path_factory.mktemp("shop")))
    with serving(project, env={"KEY": SECRET}) as project.server:
        yield project
    assert "Traceback" not in project.server.log.read_text()


@pytest.fixture(scope="module")
def caller(shop):
    return Caller(shop.server)


def test_the_card_holds_the_contracts_and_the_address_that_was_used(shop, caller):
    port = httpx.URL(shop.server.url).port
    card = caller.http.get(CARD, headers={"Host": f"localhost:{port}"}).json()
    assert [(each["url"], each["protocolVersion"]) for each in card["supportedInterfaces"]] == [
        (f"http://localhost:{port}/a2a", version) for version in ("1.0", "0.3")
    ]
    assert {
        "id": "demo__greet",
        "name": "demo/greet@1.2.0",
        "description": "Greet someone.\nCall: demo__greet(name, times?)",
        "tags": ["demo"],
        "inputModes": ["application/json", "text/plain"],
    } in card["skills"]
    (extension,) = card["capabilities"]["extensions"]
    greet = extension["params"]["skills"]["demo__greet"]
    assert (extension["uri"], greet["version"], greet["outputs"]["required"]) == (URI, "1.2.0", ["text"])
    assert json.dumps(greet["inputs"]["properties"]["times"]) == '{"type": "integer", "minimum": 1, "default": 1}'
    assert "securitySchemes" not in card
    assert str(shop.root) not in json.dumps(card)


def test_the_card_follows_a_reload(shop, caller):
    before = caller.http.get(CARD).json()["version"]
    shop.skill("new", "outputs: {n: integer}", "def main() -> int:\n    return 7", pack="extra")
    wait_for(lambda: "extra__new" in caller.http.get(CARD).text)
    assert caller.http.get(CARD).json()["version"] != before
    assert outputs(caller.send({}, skill="extra__new")) == {"n": 7}


@pytest.mark.parametrize(
    ("parts", "skill"),
    [
        ([{"name": "Ada"}], "demo__greet"),
        (["Ada"], "demo/greet"),
        (["Ada", {"times": 1}], "demo/greet@1.2.0"),
        ([{"skill": "demo__greet", "inputs": {"name": "Ada"}}], None),
        ([{"skill": "demo__greet"}, "Ada"], None),
        (['{"skill": "demo__greet", "inputs": {"name": "Ada"}}'], None),
    ],
)
def test_each_way_to_choose_a_skill_gives_its_outputs_with_the_run_and_the_pin(shop, caller, parts, skill):
    task = caller.send(*parts, skill=skill)
    (artifact,) = task["artifacts"]
    assert artifact["parts"] == [
        {"data": {"text": "Hello, Ada!"}, "mediaType": "application/json"},
        {"text": "Hello, Ada!"},
    ]
    assert artifact["metadata"] == {"run": task["id"], "pin": "demo/greet@1.2.0", "warnings": []}
    with skillpin.Project(shop.root) as project:
        assert project.get_run(task["id"]).caller == {
            "via": "a2a",
            "skill": "demo__greet",
            "context": task["contextId"],
            "chain": [],
        }


def test_text_that_looks_like_json_stays_text(caller):
    assert outputs(caller.send('{"name": "x"}', skill="demo__greet")) == {"text": 'Hello, {"name": "x"}!'}


@pytest.mark.parametrize(
    ("parts", "fields", "code", "words"),
    [
        (["hello"], {}, "unknown-skill", "demo__greet(name, times?), demo__order()"),
        (["x"], {"skill": "std/read_text"}, "unknown-skill", 'There is no skill "std/read_text". Send a data part'),
        (["hello"], {"skill": "demo__shapes"}, "missing-input", "The skills are: demo__shapes(rows, free?)."),
        ([{"name": "Ada", "times": 1.5}], {"skill": "demo__greet"}, "bad-input", 'input "times"'),
        ([{"name": "Ada", "time": 1}], {"skill": "demo__greet"}, "unknown-input", 'Did you mean "times"?'),
        ([[1]], {"skill": "demo__greet"}, "bad-input", "A data part must be an object"),
        ([{"skill": "demo__greet", "inputs": 3}], {}, "bad-input", "The inputs must be an object"),
        ([{"text": "{", "mediaType": "application/json"}], {}, "bad-part", "is not JSON"),
        ([{"rows": [{"n": 2**53 + 1}]}], {"skill": "demo__shapes"}, "inexact-number", "may have lost digits"),
        (["x"], {"metadata": {CHAIN: "a"}}, "bad-chain", "must be a list of names"),
        (["x"], {"metadata": {CHAIN: list("abcdefghijklmnopq")}}, "limit", "more than 16 levels deep: a → b → c"),
    ],
)
def test_a_message_that_cannot_run_is_told_why(caller, parts, fields, code, words):
    error = caller.send(*parts, **fields)
    assert (error["code"], error["data"][0]["metadata"]["code"]) == (-32602, code)
    assert words in error["message"]


def test_a_chain_is_refused_only_if_it_holds_this_agent_or_is_too_long(shop, caller):
    own = identity(shop.root)
    assert caller.send("x", metadata={CHAIN: [own, "b"]})["message"].endswith(f"went through: {own} → b → {own}")
    assert outputs(caller.send("x", metadata={"skill": "demo__greet", CHAIN: list("abcdefghijklmnop")}))


def test_a_file_for_a_skill_that_takes_none_and_push_notifications_are_refused(caller):
    assert caller.send({"raw": "AAAA", "mediaType": "image/png"}, skill="demo__greet")["code"] == -32005
    assert caller.call("GetTaskPushNotificationConfig", taskId="a", id="b")["code"] == -32003


def test_null_for_an_optional_input_is_left_out_at_any_depth(caller):
    assert outputs(caller.send({"name": "Ada", "times": None}, skill="demo__greet")) == {"text": "Hello, Ada!"}
    assert outputs(caller.send({"rows": [{"n": 1, "x": None}]}, skill="demo__shapes"))["rows"] == [{"n": 1}]
    assert state(caller.send({"skill": "demo__work", "inputs": None})) == "completed"


def test_integers_are_restored_at_every_depth(caller):
    task = caller.send(
        {"rows": [{"n": 2, "x": 2, "either": 3, "more": [4]}], "free": {"a": [5, 0.5]}}, skill="demo__shapes"
    )
    assert outputs(task)["seen"] == '[[{"either": 3, "more": [4], "n": 2, "x": 2.0}], {"a": [5, 0.5]}]'


@pytest.mark.parametrize("row", [{"n": 2**53 + 1}, json.loads('{"a":' * 60 + "1" + "}" * 60)], ids=["large", "deep"])
def test_what_protobuf_cannot_hold_travels_as_json_text(caller, row):
    task = caller.send({"text": json.dumps({"rows": [row]}), "mediaType": "application/json"}, skill="demo__shapes")
    part = task["artifacts"][0]["parts"][0]
    assert (part["mediaType"], json.loads(part["text"])["rows"]) == ("application/json", [row])


def test_a_failure_shows_no_traceback_path_or_secret(shop, caller):
    task = caller.send({}, skill="demo__crash")
    assert (state(task), said(task)) == ("failed", f"[exception] ValueError: no luck with ***\nrun: {task['id']}")
    assert not [each for each in (SECRET, "Traceback", "code.py", str(shop.root)) if each in json.dumps(task)]
    assert caller.call("CancelTask", id=task["id"])["code"] == -32002


def test_an_error_about_a_task_names_its_run_and_one_that_started_none_does_not(caller):
    task = caller.send({}, skill="demo__crash")
    for error in (caller.call("CancelTask", id=task["id"]), caller.send("yes", taskId=task["id"])):
        assert error["message"].endswith(f"\nrun: {task['id']}")
        assert error["data"][0]["metadata"]["run"] == task["id"]
    assert "run:" not in caller.send({"name": 1}, skill="demo__greet")["message"]


def test_a_stream_has_the_task_its_steps_its_progress_and_its_outputs(caller):
    first, *updates, artifact, last = caller.stream("SendStreamingMessage", message=message("Ada", skill="demo__greet"))
    assert state(first["task"]) == "working"
    assert [said(each["statusUpdate"]) for each in updates] == ["greet: running", "greet: half way", "greet: succeeded"]
    assert updates[1]["statusUpdate"]["metadata"] == {
        "progress": {"step": "greet", "done": 1, "total": 2, "message": "half way"}
    }
    assert artifact["artifactUpdate"]["artifact"]["parts"][0]["data"] == {"text": "Hello, Ada!"}
    assert state(last["statusUpdate"]) == "completed"


def test_a_task_outlives_its_stream_and_can_be_subscribed_to_again(shop, caller):
    stream = caller.stream("SendStreamingMessage", message=message({"gate": "open"}, skill="demo__work"))
    task = next(stream)["task"]
    stream.close()
    again = caller.stream("SubscribeToTask", id=task["id"])
    assert state(next(again)["task"]) == "working"
    shop.write("open", "")
    assert state([*again][-1]["statusUpdate"]) == "completed"
    assert caller.call("SubscribeToTask", id=task["id"])["code"] == -32004


@pytest.mark.parametrize(
    ("skill", "inputs", "waits"), [("demo__work", {"gate": "never"}, False), ("demo__order", {}, True)]
)
def test_a_working_or_a_waiting_task_can_be_cancelled(caller, skill, inputs, waits):
    task = caller.send(inputs, skill=skill, waits=waits)
    assert state(task) == ("input_required" if waits else "working")
    assert [state(caller.call("CancelTask", id=task["id"])) for _ in range(2)] == ["canceled"] * 2
    assert caller.send("3", taskId=task["id"])["code"] == -32004


def test_an_answer_that_does_not_fit_leaves_the_question_open(caller):
    task = caller.send({}, skill="demo__order")
    assert (state(task), said(task)) == ("input_required", "How many?")
    assert task["status"]["message"]["parts"][1]["data"]["questions"][0]["schema"] == {"type": "integer", "minimum": 1}
    again = caller.send("0", taskId=task["id"])
    assert (state(again), again["status"]["message"]["metadata"]) == ("input_required", {"refused": "bad-answer"})
    assert "expected at least 1, got 0. The question stays open." in said(again)
    assert said(caller.send(" 3\n", taskId=task["id"])) == "And spares?"
    assert outputs(caller.send({"data": 1, "mediaType": "application/json"}, taskId=task["id"])) == {"order": "[3, 1]"}


def test_an_answer_delivered_twice_answers_one_question(caller):
    task = caller.send({}, skill="demo__order")
    assert [said(caller.send("3", taskId=task["id"], messageId="same")) for _ in range(2)] == ["And spares?"] * 2


def test_a_message_delivered_many_times_starts_one_run(shop, caller):
    def send(name):
        return caller.send({"name": name, "fails": int(name == "failing")}, skill="demo__work", messageId="1")

    with ThreadPoolExecutor(8) as pool:
        tasks = [*pool.map(send, ["once"] * 8), send("once"), send("other"), send("failing"), send("failing")]
    assert len({task["id"] for task in tasks}) == 3
    assert [shop.lines().count(name) for name in ("once", "other", "failing")] == [1, 1, 1]


def test_many_callers_at_once_each_get_their_own(caller):
    with ThreadPoolExecutor(100) as pool:
        tasks = pool.map(lambda number: caller.send(str(number), skill="demo__greet"), range(100))
    assert [outputs(task)["text"] for task in tasks] == [f"Hello, {number}!" for number in range(100)]


def test_a_skills_own_approval_is_not_for_its_caller_to_give(shop, caller):
    task = caller.send({"name": "guarded"}, skill="demo__vetted")
    assert state(task) == "auth_required"
    assert said(caller.send("yes", taskId=task["id"])) == "only the owner of this server may give that approval"
    assert "guarded" not in shop.lines()


def test_an_approval_waits_for_the_owner_and_the_caller_sees_the_end(shop, caller):
    task = caller.send({}, skill="flow__pay")
    assert state(task) == "auth_required"
    assert "Pay it?" not in json.dumps(task)
    assert said(caller.send("yes", taskId=task["id"])) == "only the owner of this server may give that approval"
    stream = caller.stream("SubscribeToTask", id=task["id"])
    assert state(next(stream)["task"]) == "auth_required"
    assert "paid" not in shop.lines()
    with chdir(shop.root / "flows"):
        shop.do("answer", task["id"], True)
    *_, artifact, last = stream
    assert state(last["statusUpdate"]) == "completed"
    assert str(shop.root) not in json.dumps(artifact)


def test_a_run_that_is_no_task_is_out_of_reach(shop, caller):
    run = shop.run("demo/order@1.0.0")
    replies = [caller.call(method, id=run.id) for method in ("GetTask", "CancelTask", "SubscribeToTask")]
    assert [reply["code"] for reply in (*replies, caller.send("3", taskId=run.id))] == [-32001] * 4


def test_tasks_are_listed_by_their_context_alone(caller):
    context = caller.send("a", skill="demo__greet")["contextId"]
    asking = caller.send({}, skill="demo__order", contextId=context)
    caller.send("b", skill="demo__greet", contextId="chat")
    first = caller.call("ListTasks", contextId=context, pageSize=1)
    assert ([task["id"] for task in first["tasks"]], first["totalSize"]) == ([asking["id"]], 2)
    second = caller.call("ListTasks", contextId=context, pageToken=first["nextPageToken"], includeArtifacts=True)
    assert ([outputs(task) for task in second["tasks"]], second["nextPageToken"]) == ([{"text": "Hello, a!"}], "")
    assert caller.call("ListTasks", contextId=context, status="TASK_STATE_COMPLETED")["totalSize"] == 1
    assert [caller.call("ListTasks", **each)["code"] for each in ({}, {"contextId": "chat"})] == [-32602] * 2


def test_a_client_of_version_0_3_goes_through_a_question(shop):
    old = Caller(shop.server, **{"A2A-Version": ""})

    def sent(text, **fields):
        return {
            "kind": "message",
            "messageId": text,
            "role": "user",
            "parts": [{"kind": "text", "text": text}],
            **fields,
        }

    assert old.http.get(CARD).json()["url"] == f"{shop.server.url}/a2a"
    task = old.call("message/send", message=sent("go", metadata={"skill": "demo__order"}))
    assert (task["status"]["state"], said(task)) == ("input-required", "How many?")
    old.call("message/send", message=sent("2", taskId=task["id"]))
    *_, artifact, last = old.stream("message/stream", message=sent("5", taskId=task["id"]))
    assert (artifact["artifact"]["parts"][0]["data"], last["final"]) == ({"order": "[2, 5]"}, True)


def test_tasks_survive_a_killed_server_unless_their_skill_is_no_longer_exposed(project):
    fill(project)
    with serving(project) as server:
        caller = Caller(server)
        asking, hidden, paying = (caller.send("x", skill=name) for name in ("demo__order", "demo__greet", "flow__pay"))
        working = caller.send({"name": "slow", "gate": "open"}, skill="demo__work", waits=False)
        wait_for(project.lines)
        server.kill()
    project.write("open", "")
    exposed = [f"--expose={name}" for name in ("demo/order", "demo/work", "pay")]
    with serving(project, *exposed, "--caller-approves", env={"SKILLPIN_TOKEN": SECRET}) as server:
        wait_for(lambda: project.lines() == ["slow", "slow"])
        caller = Caller(server, Authorization=f"Bearer {SECRET}")
        wait_for(lambda: caller.state(working) == "completed")
        assert said(caller.send("3", taskId=asking["id"])) == "And spares?"
        assert (caller.state(paying), state(caller.send("Yes", taskId=paying["id"]))) == ("input_required", "completed")
        assert caller.call("GetTask", id=hidden["id"])["code"] == -32001
        card = caller.http.get(CARD).json()
        assert card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"] == {"scheme": "Bearer"}
        assert card["security"] == [{"bearer": []}]
        assert Caller(server).http.post("/a2a", json={}).status_code == 401


def test_a_server_that_is_stopped_under_an_open_stream_ends_quietly_and_the_run_can_go_on(project):
    add_work(project)
    with serving(project) as server:
        stream = Caller(server).stream("SendStreamingMessage", message=message({"gate": "open"}))
        task = next(stream)["task"]
    assert "Traceback" not in server.log.read_text()
    assert "ASGI" not in server.log.read_text()
    project.write("open", "")
    assert project.do("resume", task["id"]).status == "succeeded"
