"""People in the loop, and the rest of `Context`."""

import getpass
import json
import os
import pty
import sqlite3
from contextlib import suppress

import pytest

from kit import add_work, finish, statuses, wait_for, work

ASK = "  q: {uses: std/ask@1.0.0, with: {question: How many?, schema: {type: integer, maximum: 9}}}\n"
SECRET = 'hunter2 "é"/long'


@pytest.fixture(autouse=True)
def skills(project):
    add_work(project)


def test_an_approval_shows_the_exact_inputs_lets_other_work_go_on_and_records_who_answered(project):
    flow = project.flow("steps:\n" + work("a", "approve: 'Send ${{ 1 + 1 }}?'") + work("b") + work("c", "needs: a"))
    paused = project("run", flow, "--id", "r", "--json")
    question = {
        "id": "q1",
        "step": "a",
        "question": "Send 2?",
        "schema": {"type": "boolean"},
        "inputs": {"name": "a", "fails": 0, "gate": ""},
    }
    assert (paused.code, paused.json["status"], paused.json["questions"], project.lines()) == (
        3,
        "paused",
        [question],
        ["b"],
    )
    assert "skillpin answer r VALUE --question q1" in project("resume", "r").err
    done = project("answer", "r", "Yes", "--json")
    assert (done.code, project.lines()) == (0, ["b", "a", "c"])
    assert [(each["answer"], each["by"]) for each in done.json["answers"]] == [(True, getpass.getuser())]
    assert project("answer", "r", "yes", "--json").codes == ["unknown-question"]


def test_a_long_input_that_the_question_shows_whole_is_printed_once(project):
    letter = "Dear customer,\n" + "we are sorry. " * 10 + "\n"
    asks = {"whole": f"Send this?\n{letter}", "part": f"Send this?\n{letter[:100]}"}
    steps = {name: {"uses": "demo/work@1.0.0", "with": {"name": letter}, "approve": ask} for name, ask in asks.items()}
    shown = project("run", project.flow(json.dumps({"steps": steps}))).err
    assert [line for line in shown.splitlines() if line.startswith("  with")] == [
        '  with {"name": <156 characters, as above, from "Dear customer,\\nwe ar">, "fails": 0, "gate": ""}',
        f'  with {{"name": {json.dumps(letter)}, "fails": 0, "gate": ""}}',
    ]


def test_a_no_fails_the_step_with_no_retry_or_fallback_and_a_resume_asks_anew(project):
    paused = project.run(project.flow("steps:\n" + work("a", "approve: Sure?, retry: 3, fallback: keep")))
    assert (project.do("answer", paused.id, False).error["code"], project.lines()) == ("rejected", [])
    assert [each["id"] for each in project.do("resume", paused.id).questions] == ["q2"]


def test_a_loop_is_approved_once(project):
    paused = project.run(
        project.flow(
            "steps: {a: {uses: demo/work@1.0.0, for_each: [x, y], with: {name: '${{ item }}'}, approve: All?}}"
        )
    )
    assert [[each["name"] for each in question["inputs"]] for question in paused.questions] == [["x", "y"]]
    assert (project.do("answer", paused.id, True).status, sorted(project.lines())) == ("succeeded", ["x", "y"])


def test_an_answer_that_does_not_fit_is_refused_and_the_question_stays_open(project):
    project(
        "run",
        project.flow(
            f"concurrency: 1\nsteps:\n{ASK}{ASK.replace('q:', 'r:')}outputs: {{n: '${{{{ steps.q.outputs.answer }}}}'}}"
        ),
        "--id",
        "r",
    )
    assert (
        project("answer", "r", "1", "--json").json["faults"][0]["hint"]
        == 'Choose with --question: q1 (step "q"), q2 (step "r").'
    )
    refused = project("answer", "r", "10", "--question", "q1", "--json")
    assert (refused.code, refused.json["faults"][0]["message"]) == (
        2,
        "the answer does not fit: expected at most 9, got 10",
    )
    assert project("answer", "r", "-4", "--question", "q1").code == 3
    assert project("answer", "r", "0").out == "n: -4\n"


def test_an_answer_from_another_process_is_taken_up_while_other_steps_run(project):
    flow = project.flow(
        f"steps:\n{ASK}{work('slow', gate='go')}  go: {{uses: std/write_text@1.0.0, needs: q, with: {{path: go, text: ''}}}}"
    )
    process = project.start("run", flow, "--id", "r")
    wait_for(lambda: project("runs", "r", "--json").json.get("questions"))
    assert (project("answer", "r", "1").code, finish(process).code) == (0, 0)


def test_on_a_terminal_a_question_is_put_at_once(project):
    go = "  go: {uses: std/write_text@1.0.0, needs: q, with: {path: go, text: ''}}\n"
    flow = project.flow(
        f"steps:\n{ASK}{work('slow', gate='go')}{go}{work('z', 'needs: slow, approve: Sure?')}outputs: {{n: '${{{{ steps.q.outputs.answer }}}}'}}"
    )
    ours, theirs = pty.openpty()
    process = project.start("run", flow, stdin=theirs, stderr=theirs, env={"TERM": "xterm"})
    os.set_blocking(ours, False)
    screen = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return text in screen

    try:
        for prompt, typed in (
            (b"How many?", b"many\n"),
            (b"does not fit", b"3\n"),
            (b"Sure?", b"y\n"),
            (b"succeeded.", b""),
        ):
            wait_for(lambda prompt=prompt: shows(prompt))
            os.write(ours, typed)
    finally:
        process.terminate() if not shows(b"succeeded.") else None
        done = finish(process)
        os.close(ours)
        os.close(theirs)
    assert (done.code, done.out) == (0, "n: 3\n")


TALKS = """
import asyncio, skillpin
async def main(ctx: skillpin.Context):
    first = await ctx.call("demo/work@1.0.0", {"name": "one"})
    try:
        colour = await ctx.ask("Colour?")
    except Exception:
        colour = "swallowed"
    await asyncio.gather(*(ctx.call("demo/work", {"name": colour}) for _ in range(2)))
    try:
        await ctx.call("demo/work", {"name": "bad", "fails": 1})
    except skillpin.SkillError as error:
        code = error.code
    size = await ctx.ask("Size?", {"enum": [1, 2]})
    try:
        await ctx.call("std/glob@1.0.0", {"pattern": "*"})
    except skillpin.SkillError as error:
        return [first["name"], colour, code, size, ctx.attempt, error.code]
"""


@pytest.mark.parametrize("isolation", ["", "isolation: process"])
def test_an_answer_reruns_the_function_and_replays_its_calls_and_answers(project, isolation):
    project.skill("talks", f"requires: [demo/work@1.0.0]\noutputs: {{all: array}}\n{isolation}", TALKS)
    run = project.run("demo/talks")
    assert (statuses(run), [each["question"] for each in run.questions]) == ({"talks": "paused"}, ["Colour?"])
    project.do("answer", run.id, "red")
    assert project.do("answer", run.id, 2).outputs == {"all": ["one", "red", "DOWN", 2, 1, "not-required"]}
    assert project.lines() == ["one", "red", "red", "bad"]
    project.flow("steps: {a: {uses: demo/talks@1.0.0}}")
    assert project("lock", "--json").json["pins"] == ["demo/talks@1.0.0", "demo/work@1.0.0"]


def test_a_plain_function_can_ask_too(project):
    project.skill(
        "it",
        "outputs: {a: string}",
        "import asyncio, skillpin\ndef main(ctx: skillpin.Context): return asyncio.run(ctx.ask('Who?'))",
    )
    assert project.do("answer", project.run("demo/it").id, "me").outputs == {"a": "me"}


def test_examples_give_answers(project):
    examples = "examples:\n  - {answers: {q: 2, a: true}, outputs: {n: 2}}\n  - {answers: [2, false], error: rejected}\n  - {answers: {q: 2}}"
    project.flow(
        f"steps:\n{ASK}{work('a', 'needs: q, approve: Sure?')}outputs: {{n: '${{{{ steps.q.outputs.answer }}}}'}}\n{examples}"
    )
    assert [each["problems"] for each in project("test", "--json").json["examples"]] == [
        [],
        [],
        ['step "a" asks: Sure? Add its answer under `answers`.'],
    ]


LEAKS = """
import logging, urllib.parse, skillpin
async def main(how, ctx: skillpin.Context):
    key, short = ctx.secret("KEY"), ctx.secret("SHORT")
    ctx.log.info("using %r and %s", key, short)
    ctx.progress(1, message=key)
    await ctx.call("demo/echo", {"x": key})
    try:
        raise ValueError(urllib.parse.quote(key, safe=""))
    except ValueError:
        logging.getLogger(__name__).exception("failed with %s", key)
        if how == "raise":
            raise
    if how == "data":
        raise skillpin.SkillError(key, data={key: [key]})
    if how == "ask":
        await ctx.ask(key)
    return {"x": [f"Bearer {key}"]}
"""


@pytest.mark.parametrize("isolation", ["", "isolation: process"])
def test_a_secret_is_masked_everywhere_and_a_result_that_holds_one_fails(project, isolation):
    project.skill("echo", "inputs: {x: {}}", "def main(x): ...")
    project.skill("it", f"requires: demo/echo@1.0.0\ninputs: {{how: string}}\noutputs: {{x: {{}}}}\n{isolation}", LEAKS)
    env, printed = {"KEY": SECRET, "SHORT": "abc"}, ""
    for how, code, form in (
        ("raise", "exception", "text"),
        ("data", "failed", "json"),
        ("return", "secret-in-result", "json"),
        ("ask", None, "text"),
    ):
        outcome = project("run", "demo/it", "-i", f"how={how}", "--log-format", form, "--json", env=env)
        assert (outcome.json["error"] or {}).get("code") == code
        printed += outcome.out + outcome.err
    journal = sqlite3.connect(project.root / ".skillpin/runs.db")
    assert "hunter2" not in printed + "".join(journal.iterdump())
    journal.close()
    assert "info it: using '***' and abc" in printed
    assert project("run", "demo/it", "-i", "how=x", "--json").json["error"]["code"] == "missing-secret"


def test_json_logs_are_one_line_an_event_with_the_run_the_step_and_the_pin(project):
    project.skill("it", "", "import logging\ndef main(): logging.getLogger(__name__).info('two\\nlines')")
    flow = project.flow(
        "steps:\n  a: {uses: demo/it@1.0.0}\n" + work("b", "needs: a, retry: {attempts: 2, backoff: 0}", fails=2)
    )
    lines = [json.loads(line) for line in project("run", flow, "--id", "r", "--log-format", "json").err.splitlines()]
    (logged,) = [line for line in lines if line["event"] == "log"]
    assert (
        logged.items()
        >= {
            "run_id": "r",
            "step": "a",
            "pin": "demo/it@1.0.0",
            "level": "info",
            "logger": "demo.it.code",
            "message": "two\nlines",
        }.items()
    )
    assert [line["status"] for line in lines if line["step"] == "b"] == ["running", "retrying", "running", "failed"]


def test_a_check_that_asks_does_not_rerun_the_step_that_it_checks(project):
    code = "import skillpin\nasync def main(ctx: skillpin.Context): return {'ok': await ctx.ask('Good?', 'boolean')}"
    project.skill("judge", "outputs: {ok: boolean}", code)
    more = "at_most_once: true, retry: {attempts: 2, backoff: 0}, checks: [{uses: demo/judge@1.0.0}]"
    run = project.run(project.flow("steps:\n" + work("a", more)))
    rejected = project.do("answer", run.id, False)
    assert rejected.questions[0]["question"].endswith("Run it again?")
    assert project.lines() == ["a"]
    assert (project.do("answer", run.id, True).status, project.lines()) == ("paused", ["a", "a"])
    assert (project.do("answer", run.id, True).status, project.lines()) == ("succeeded", ["a", "a"])
