"""`serve --wait`: runs that outlast their calls, and the tools `run_result` and `run_cancel`."""

import asyncio
import json
import re
import sys

import pytest
from mcp import Client, StdioServerParameters, types

import skillpin
from followkit import add_lasting_skills
from kit import ENVIRONMENT, Folder, serving, wait_for, work
from mcp_caller import Caller

MODES = pytest.mark.parametrize("mode", ["legacy", "auto"])
SLOW_IMPORT = """
import os, time
while not os.path.exists("imported"):
    time.sleep(0.01)
def main(n: int) -> int:
    print(n, file=open("slow", "a"))
    return n
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("shop"))
    add_lasting_skills(project)
    project.skill("echo", "inputs: {n: integer}\noutputs: {n: integer}", SLOW_IMPORT, pack="heavy")
    project.skill(
        "nap",
        "inputs: {name: {}}",
        "import time\ndef main(name): print(name, file=open('log', 'a'), flush=True); time.sleep(0.4)",
    )
    nap = "nap: {uses: demo/nap@1.0.0, with: {name: NAME}}"
    ask = "ask: {uses: demo/ask@1.0.0, with: {times: 2}, needs: nap}"
    project.flow(
        f"steps: {{{nap.replace('NAME', 'late')}, {ask}}}\noutputs: {{counts: '${{{{ steps.ask.outputs.counts }}}}'}}",
        "late",
    )
    project.flow(f"steps:\n  {nap.replace('NAME', 'failing')}\n" + work("down", "needs: nap", fails=1), "failing")
    project.skill("hidden", "", "def main(): ...", pack="private")
    exposed = ["--expose", "demo", "--expose", "heavy", "--expose", "flow__*"]
    with serving(project, "--wait", "200ms", *exposed) as project.server:
        yield project
    assert "Traceback" not in project.server.log.read_text()


def talk(shop, conversation, **options):
    """Runs `conversation(client)` with the SDK's client, which holds each success to its tool's output schema."""

    async def main():
        async with Client(f"{shop.server.url}/mcp", cache=None, **options) as client:
            return await conversation(client)

    return asyncio.run(main())


def id_of(result):
    return result.meta["skillpin/run_id"]


def status_of(result):
    return result.meta["skillpin/status"]


async def past(client, result, *statuses):
    """The first result of the same run whose status is none of these."""
    while result.meta.get("skillpin/status") in statuses:
        result = await client.call_tool("run_result", {"run_id": id_of(result)})
    return result


async def outcome(client, result):
    return await past(client, result, "running", "paused")


async def pause_of(client, tool, **inputs):
    return await past(client, await client.call_tool(tool, inputs), "running")


def journal(project, run_id):
    with skillpin.Project(project.root) as opened:
        return opened.get_run(run_id)


@MODES
def test_a_long_call_says_how_to_go_on_and_run_result_gives_what_it_would_have(shop, mode):
    async def conversation(client):
        first = await client.call_tool("demo__work", {"name": f"long {mode}", "gate": f"long {mode}"})
        second = await client.call_tool("run_result", {"run_id": id_of(first), "question": None, "answer": None})
        shop.write(f"long {mode}", "")
        return first, second, await outcome(client, second)

    first, second, last = talk(shop, conversation, mode=mode)
    lines = first.content[0].text.splitlines()
    assert json.loads(lines[0]) == {"run_id": id_of(first), "status": "running"}
    assert lines[2].startswith("Do not call the tool that started it again")
    assert lines[3].startswith(f'Call run_result with {{"run_id": "{id_of(first)}"}}')
    assert (first.is_error, first.structured_content, first.meta["skillpin/error"]["code"]) == (True, None, "running")
    assert (second.is_error, second.content) == (False, first.content)
    assert (last.structured_content["name"], last.meta["skillpin/pin"]) == (f"long {mode}", "demo/work@1.0.0")
    assert shop.lines().count(f"long {mode}") == 1


@MODES
def test_a_run_is_picked_up_after_its_owner_has_approved_it_in_the_web_view_and_its_caller_could_not(shop, mode):
    async def conversation(client):
        paused = await pause_of(client, "flow__pay", name=f"paid {mode}")
        refused = await client.call_tool("run_result", {"run_id": id_of(paused), "question": "q1", "answer": True})
        assert (refused.meta["skillpin/error"]["code"], id_of(refused)) == ("not-allowed", id_of(paused))
        assert f"skillpin answer {id_of(paused)} VALUE --question q1" in paused.content[0].text
        assert f"paid {mode}" not in shop.lines()
        return paused

    paused = talk(shop, conversation, mode=mode)
    answer = {"id": id_of(paused), "question": "q1", "filled": "true", "by": "Ada"}
    assert Caller(shop.server).http.post("/ui/answer", json=answer).status_code == 200
    assert talk(shop, lambda client: outcome(client, paused), mode=mode).structured_content == {"paid": f"paid {mode}"}


@MODES
def test_a_client_without_forms_answers_through_run_result_and_a_repeat_answers_nothing_more(shop, mode):
    async def conversation(client):
        paused = await pause_of(client, "demo__ask", times=2)

        async def answer(**reply):
            return await past(
                client, await client.call_tool("run_result", {"run_id": id_of(paused), **reply}), "running"
            )

        assert [each["question"] for each in paused.meta["skillpin/questions"]] == ["How many, 0?"]
        assert '"question": "q1"} and an `answer` that fits {"type": "integer"}' in paused.content[0].text
        mistakes = [{"answer": 1}, {"question": "q1", "answer": "many"}, {"question": "q7", "answer": 1}]
        codes = [(await answer(**mistake)).meta["skillpin/error"]["code"] for mistake in mistakes]
        assert codes == ["bad-input", "bad-answer", "unknown-question"]
        for _ in range(2):
            assert (await answer(question="q1", answer="3")).meta["skillpin/questions"][0]["id"] == "q2"
        assert "has had another answer" in (await answer(question="q1", answer=4)).content[0].text
        return await answer(question="q2", answer=5)

    assert talk(shop, conversation, mode=mode).structured_content == {"counts": [3, 5]}


@MODES
def test_a_form_is_shown_once_however_many_calls_its_person_outlasts(shop, mode):
    shown = []

    async def person(context, params):
        shown.append(params.message)
        await asyncio.sleep(0.7)
        return types.ElicitResult(action="accept", content={"answer": 7})

    async def conversation(client):
        return await outcome(client, await client.call_tool("demo__ask"))

    assert talk(shop, conversation, mode=mode, elicitation_callback=person).structured_content == {"counts": [7]}
    assert shown == ["How many, 0?"]


def test_run_cancel_ends_a_run_and_giving_up_on_run_result_does_not(shop):
    async def conversation(client):
        running = await client.call_tool("demo__work", {"name": "held", "gate": "never"})
        arguments = {"run_id": id_of(running)}
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.call_tool("run_result", arguments), 0.1)
        await asyncio.to_thread(wait_for, lambda: "held" in shop.lines())
        assert status_of(await client.call_tool("run_result", arguments)) == "running"
        await client.call_tool("run_cancel", arguments)
        assert (await outcome(client, running)).meta["skillpin/error"]["code"] == "cancelled"
        again = await client.call_tool("run_cancel", arguments)
        assert again.structured_content == {**arguments, "status": "cancelled"}

        failed = await outcome(client, await client.call_tool("demo__work", {"fails": 1}))
        late = await client.call_tool("run_cancel", {"run_id": id_of(failed)})
        assert late.content[0].text.startswith("error[run-ended] the run has already failed")
        assert late.content[0].text.endswith(f"run: {id_of(failed)}")
        return id_of(failed)

    assert journal(shop, talk(shop, conversation)).status == "failed"


def test_only_the_secret_id_of_a_served_run_of_an_exposed_tool_opens_it(shop):
    callers = [None, {"via": "web"}, {"via": "mcp"}, {"via": "a2a", "skill": "demo__ask"}]
    others = [shop.do("run", "demo/ask", caller=caller).id for caller in callers]
    others.append(shop.do("run", "private/hidden", caller={"via": "mcp", "skill": "private__hidden"}).id)

    async def conversation(client):
        own = id_of(await pause_of(client, "demo__ask"))
        assert re.fullmatch(r"\d{8}-\d{6}-[0-9a-f]{32}", own)
        return [
            await client.call_tool(tool, {"run_id": run_id})
            for tool in ("run_result", "run_cancel")
            for run_id in [*others, own[:-1], "%", ""]
        ]

    refusals = talk(shop, conversation)
    assert {(each.meta["skillpin/error"]["code"], "skillpin/run_id" in each.meta) for each in refusals} == {
        ("unknown-run", False)
    }
    assert {journal(shop, run_id).status for run_id in others[:-1]} == {"paused"}


def test_a_call_returns_in_time_while_its_pack_is_imported_and_what_becomes_of_it_can_be_learned(shop):
    async def conversation(client):
        good, bad, cancelled = await asyncio.gather(*(client.call_tool("heavy__echo", {"n": n}) for n in (1, "x", 3)))
        assert [status_of(each) for each in (good, bad, cancelled)] == ["running"] * 3
        assert status_of(await client.call_tool("run_cancel", {"run_id": id_of(cancelled)})) == "cancelled"
        shop.write("imported", "")
        return await outcome(client, good), await outcome(client, bad)

    good, bad = talk(shop, conversation)
    assert (good.structured_content, bad.meta["skillpin/error"]["code"]) == ({"n": 1}, "bad-input")
    assert shop.lines("slow") == ["1"]


def test_on_an_engine_a_run_is_named_only_once_any_replica_could_find_it(project):
    project.write("skillpin.yaml", "engine: {memory: {}}")
    project.skill("echo", "inputs: {n: integer}", "import time\ntime.sleep(1.5)\ndef main(n): ...")
    with serving(project, "--wait", "10ms") as server:
        refused = Caller(server).ask("tools/call", name="demo__echo", arguments={"n": "x"})
    assert refused["_meta"]["skillpin/error"]["code"] == "bad-input"


def test_a_client_that_repeats_an_unfetched_call_is_warned_and_another_client_is_not(shop):
    def warnings(caller):
        result = caller.ask("tools/call", name="demo__work", arguments={"name": "twice", "gate": "never"})
        return result["_meta"]["skillpin/run_id"], [part["text"] for part in result["content"][1:]]

    caller = Caller(shop.server, is_modern=False)
    first, _ = warnings(caller)
    (warning,) = warnings(caller)[1]
    assert warning.startswith(
        f"warning[repeated-call] This call has started a second run with the same inputs as run {first}"
    )
    assert warnings(Caller(shop.server, is_modern=False))[1] == []
    caller.ask("tools/call", name="run_cancel", arguments={"run_id": first})
    assert warnings(caller)[1] == []


def connect(project, shop, tool, contract, **settings):
    """The pin of a skill that calls a tool of the shop."""
    project.write("skillpin.yaml", json.dumps({"mcp": {"shop": {"url": f"{shop.server.url}/mcp", **settings}}}))
    project.write("skill_packs/far/pack.yaml", "name: far\nversion: 1.0.0")
    head = f"name: it\nversion: 1.0.0\nmcp: {{server: shop, tool: {tool}}}\n"
    project.write("skill_packs/far/it/skill.yaml", head + contract)
    return "far/it@1.0.0"


WORKING = "inputs: {name: {}, gate: {}, fails: {default: 0}}\noutputs: {name: {}}"


def test_a_step_of_another_skillpin_follows_the_run_even_across_its_own_interruption(project, shop):
    pin = connect(project, shop, "demo__work", WORKING, retry=3)

    async def interrupt(opened):
        task = asyncio.create_task(opened.run(pin, {"name": "far", "gate": "far"}, id="one"))
        await asyncio.to_thread(wait_for, lambda: opened.runs() and "run_id" in json.dumps(opened.get_run("one").steps))
        task.cancel()
        await asyncio.wait([task])

    with skillpin.Project(project.root) as opened:
        asyncio.run(interrupt(opened))
    shop.write("far", "")
    assert (project.do("resume", "one").outputs, shop.lines().count("far")) == ({"name": "far"}, 1)


def test_such_a_step_answers_the_run_and_starts_another_only_after_a_failure_or_a_timeout(project, shop):
    run = project.run(connect(project, shop, "flow__late", "outputs: {counts: {}}"))
    for answer in (1, 2):
        run = project.do("answer", run.id, answer)
    assert (run.outputs, shop.lines().count("late")) == ({"counts": [1, 2]}, 1)

    twice = {"attempts": 2, "backoff": 0}
    run = project.run(connect(project, shop, "flow__failing", "", retry=twice))
    assert (run.error["code"], shop.lines().count("failing")) == ("DOWN", 2)
    slow = connect(project, shop, "demo__work", WORKING, timeout="1s", retry=twice)
    assert project.run(slow, name="slow", gate="never").error["code"] == "timeout"
    with skillpin.Project(shop.root) as opened:
        wait_for(lambda: "slow" not in [opened.get_run(run.id).inputs["name"] for run in opened.runs(status="running")])


def test_runs_are_followed_on_stdio_through_the_catalog_and_across_a_restart(project):
    add_lasting_skills(project)
    arguments = ["-m", "skillpin", "serve", "--catalog", "--wait", "0"]
    command = StdioServerParameters(command=sys.executable, args=arguments, env=ENVIRONMENT, cwd=project.root)

    async def before():
        async with Client(command, cache=None, mode="legacy") as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            assert names == ["search", "describe", "call", "run_result", "run_cancel"]
            paused = await pause_of(client, "call", name="flow__pay", inputs={"name": "later"})
            running = await client.call_tool("call", {"name": "flow__long"})
            await asyncio.to_thread(wait_for, lambda: "second" in project.lines())
            return paused, running

    async def after():
        async with Client(command, cache=None) as client:
            assert status_of(await client.call_tool("run_result", {"run_id": id_of(paused)})) == "paused"
            assert (await asyncio.to_thread(project, "answer", id_of(paused), "yes")).code == 0
            return await outcome(client, paused), await outcome(client, running)

    paused, running = asyncio.run(before())
    assert journal(project, id_of(running)).status == "interrupted"
    project.write("restarted", "")
    paid, resumed = asyncio.run(after())
    assert (paid.structured_content, status_of(resumed)) == ({"paid": "later"}, "succeeded")
    assert (project.lines().count("first"), project.lines().count("later")) == (1, 1)


def test_a_wait_that_is_no_length_of_time_is_refused(project):
    assert 'error[bad-duration] --wait "soon" is not a length of time' in project("serve", "--wait", "soon").err
