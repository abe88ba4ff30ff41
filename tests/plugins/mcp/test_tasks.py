"""MCP tasks, in the form of 2025-11-25 and in that of the extension for 2026-07-28."""

import pytest

import skillpin
from followkit import add_lasting_skills
from kit import Folder, serving, wait_for
from mcp_caller import Caller, messages_in

TASKS = {"io.modelcontextprotocol/tasks": {}}
RELATED = "io.modelcontextprotocol/related-task"
INVALID_PARAMS = -32602


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("shop"))
    add_lasting_skills(project)
    project.write("skillpin.yaml", "durability: normal\nretention: 7d")
    with serving(project) as project.server:
        yield project
    assert "Traceback" not in project.server.log.read_text()


@pytest.fixture
def modern(shop):
    return Caller(shop.server, extensions=TASKS, elicitation={})


@pytest.fixture
def legacy(shop):
    return Caller(shop.server, is_modern=False, elicitation={})


def start(caller, tool, **inputs):
    """The task of a call. A server of 2026-07-28 ignores `task`, and decides for itself."""
    result = caller.ask("tools/call", name=tool, arguments=inputs, task={})
    return result.get("task", result)


def reaching(caller, task, status):
    return wait_for(
        lambda: (now := caller.ask("tasks/get", taskId=task["taskId"]))["status"] == status and now, pause=0.05
    )


def accept(answer):
    return {"action": "accept", "content": {"answer": answer}}


def test_a_call_that_lasts_becomes_a_task_with_its_runs_id_and_then_holds_the_result(shop, modern):
    task = start(modern, "demo__work", name="modern", gate="modern")
    assert (task["resultType"], task["status"], task["ttlMs"]) == ("task", "working", 7 * 86_400_000)
    shop.write("modern", "")
    result = reaching(modern, task, "completed")["result"]
    assert (result["structuredContent"]["name"], result["structuredContent"]["feedback"]) == ("modern", None)
    assert result["_meta"]["skillpin/run_id"] == task["taskId"]


def test_a_quick_call_and_a_refusal_need_no_task(modern):
    wait_for(lambda: start(modern, "demo__work")["resultType"] == "complete")
    assert start(modern, "demo__work", wrong=1)["_meta"]["skillpin/error"]["code"] == "unknown-input"


def test_a_tasks_question_is_a_form_and_an_answer_that_does_not_fit_leaves_it_open(modern):
    task = start(modern, "demo__ask")
    assert reaching(modern, task, "input_required")["inputRequests"]["q1"]["params"]["message"] == "How many, 0?"
    refused = modern.ask("tasks/update", taskId=task["taskId"], inputResponses={"q1": accept("many")})
    assert (refused["code"], refused["data"]) == (INVALID_PARAMS, {"code": "bad-answer", "run_id": task["taskId"]})
    for _ in range(2):
        done = modern.ask("tasks/update", taskId=task["taskId"], inputResponses={"q1": accept(2), "other": {}})
        assert done["resultType"] == "complete"
    assert reaching(modern, task, "completed")["result"]["structuredContent"] == {"counts": [2]}


def test_a_task_that_waits_for_its_owner_is_working_and_its_caller_cannot_approve(shop, modern):
    task = start(modern, "flow__pay", name="unapproved")
    wait_for(lambda: "Pay it?" in modern.ask("tasks/get", taskId=task["taskId"]).get("statusMessage", ""))
    modern.ask("tasks/update", taskId=task["taskId"], inputResponses={"q1": accept(True)})
    assert "inputRequests" not in reaching(modern, task, "working")
    modern.ask("tasks/cancel", taskId=task["taskId"])
    reaching(modern, task, "cancelled")
    assert "unapproved" not in shop.lines()


def test_the_earlier_generation_is_offered_tasks_and_gets_one_when_it_asks(shop, legacy):
    assert legacy.hello["capabilities"]["tasks"] == {"cancel": {}, "requests": {"tools": {"call": {}}}}
    assert {tool["execution"]["taskSupport"] for tool in legacy.ask("tools/list")["tools"]} == {"optional"}
    task = start(legacy, "demo__work", name="legacy")
    assert (task["status"], task["ttl"]) == ("working", 7 * 86_400_000)
    result = legacy.ask("tasks/result", taskId=task["taskId"])
    assert (result["structuredContent"]["name"], result["_meta"][RELATED]) == ("legacy", {"taskId": task["taskId"]})
    assert legacy.ask("tasks/get", taskId=task["taskId"])["status"] == "completed"
    assert legacy.ask("tasks/cancel", taskId=task["taskId"])["code"] == INVALID_PARAMS


def test_an_earlier_task_fails_with_its_tool_and_a_refusal_is_an_error_of_the_protocol(legacy):
    task = start(legacy, "demo__work", fails=1)
    assert task["taskId"] in reaching(legacy, task, "failed")["statusMessage"]
    assert legacy.ask("tasks/result", taskId=task["taskId"])["content"][0]["text"].startswith("error[DOWN]")
    refused = start(legacy, "demo__work", wrong=1)
    assert (refused["code"], refused["data"]["code"]) == (INVALID_PARAMS, "unknown-input")


def test_an_earlier_task_asks_while_its_result_is_awaited(legacy):
    task = start(legacy, "demo__ask")
    reaching(legacy, task, "input_required")
    stream = messages_in(legacy.open("tasks/result", taskId=task["taskId"]))
    form = next(stream)
    assert (form["method"], form["params"]["_meta"][RELATED]) == ("elicitation/create", {"taskId": task["taskId"]})
    legacy.http.post("/mcp", json={"jsonrpc": "2.0", "id": form["id"], "result": accept(4)})
    assert next(stream)["result"]["structuredContent"] == {"counts": [4]}


def test_an_open_form_does_not_hold_up_a_task_that_its_owner_answers(shop, legacy):
    task = start(legacy, "demo__ask")
    stream = messages_in(legacy.open("tasks/result", taskId=task["taskId"]))
    assert next(stream)["method"] == "elicitation/create"
    shop.do("answer", task["taskId"], 9)
    assert next(each for each in stream if "result" in each)["result"]["structuredContent"] == {"counts": [9]}


def test_an_earlier_task_is_cancelled_before_the_reply(legacy):
    task = start(legacy, "demo__work", gate="never")
    assert legacy.ask("tasks/cancel", taskId=task["taskId"])["status"] == "cancelled"


def test_the_owners_run_is_no_task(shop, modern, legacy):
    run = shop.run("demo/ask")
    asked = [(modern, "tasks/get"), (modern, "tasks/cancel"), (legacy, "tasks/result"), (legacy, "tasks/cancel")]
    assert {caller.ask(method, taskId=run.id)["code"] for caller, method in asked} == {INVALID_PARAMS}


def test_a_task_outlasts_a_killed_server_and_is_resumed_only_when_it_is_asked_for(project):
    add_lasting_skills(project)
    with serving(project) as server:
        task = start(Caller(server, extensions=TASKS), "flow__long")
        assert task["ttlMs"] is None
        wait_for(lambda: "second" in project.lines())
        server.kill()
    project.write("restarted", "")
    with serving(project) as server, skillpin.Project(project.root) as opened:
        caller = Caller(server, is_modern=False)
        assert opened.get_run(task["taskId"]).status == "interrupted"
        assert reaching(caller, task, "completed")["ttl"] is None
    assert project.lines().count("first") == 1
