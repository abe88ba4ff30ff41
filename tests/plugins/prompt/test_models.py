"""Prompt skills and agents, against a scripted OpenAI-compatible server."""

import json
import subprocess
import sys
import time

import pytest

import skillpin
from kit import add_work, finish, wait_for
from promptkit import add_prompt, inner
from scripted import calls

MOOD = """
description: Judge a mood.
inputs: {text: string}
outputs:
  mood: {enum: [good, bad], description: How the writer feels.}
  why: {type: string, optional: true}
examples: [{with: {text: Hooray}, outputs: {mood: good}}]
"""
AGENT = "outputs: {text: string}\ntools: [demo/work@1.0.0]\n"


def test_the_model_sees_the_contract_and_the_journal_has_the_model_prompt_and_tokens(project, model):
    project.write("skillpin.yaml", model.settings("price: {input: 2, output: 10}, temperature: 0"))
    add_prompt(project, MOOD, "Judge: {{ inputs.text }}")
    model.replies = ['Sure!\n```json\n{"mood": "bad", "why": null, "extra": 1}\n```']
    run = project.run("demo/it", text="{{ 7 * 7 }}")
    assert run.outputs == {"mood": "bad"}
    assert all(
        part in model.said()
        for part in ("How the writer feels.", 'for {"text": "Hooray"}:\n{"mood": "good"}', "Judge: {{ 7 * 7 }}")
    )
    assert (
        model.requests[0]["response_format"]["json_schema"]["schema"]["required"],
        model.requests[0]["temperature"],
    ) == (["mood"], 0)
    (turn,) = inner(run)
    assert (turn["model"], turn["tokens"], turn["cost"]) == ("scripted", {"input": 100, "output": 10}, 0.0003)
    assert turn["inputs"]["messages"][1] == {"role": "user", "text": "Judge: {{ 7 * 7 }}"}
    assert "scripted, 110 tokens" in project("runs", run.id).out


@pytest.mark.parametrize(
    ("reply", "text"), [("Hello {x}\n", "Hello {x}"), ({"text": "Hello"}, "Hello"), ({"a": 1}, '{"a": 1}')]
)
def test_a_sole_text_output_is_asked_for_as_text(project, model, reply, text):
    add_prompt(project, "outputs: {text: string}")
    model.replies = [reply]
    assert (project.run("demo/it").outputs, "response_format" in model.requests[0]) == ({"text": text}, False)


@pytest.mark.parametrize(
    ("mode", "reply"), [("tool", calls(("final_result", {"mood": "good"}))), ("prompted", {"mood": "good"})]
)
def test_other_ways_to_hold_a_model_to_the_schema(project, model, mode, reply):
    project.write("skillpin.yaml", model.settings(f"output: {mode}"))
    add_prompt(project, MOOD)
    model.replies = [reply]
    assert (project.run("demo/it", text="x").outputs, "tools" in model.requests[0]) == (
        {"mood": "good"},
        mode == "tool",
    )


def test_a_failed_schema_or_check_goes_back_as_feedback_and_an_outage_does_not(project, model):
    checks = "checks: [{that: outputs.mood == 'bad', message: It is not good.}]\nretry: {attempts: 7, backoff: 0s}"
    add_prompt(project, MOOD + checks)
    cut = ("message", {"content": '{"mood": "b', "finish": "length"})
    model.replies = ["no", "no", {"mood": "so-so"}, 503, {"mood": "good"}, cut, {"mood": "bad"}]
    run = project.run("demo/it", text="x")
    assert (run.outputs, run.steps["it"]["attempts"]) == ({"mood": "bad"}, 7)
    assert model.said().partition("Avoid these faults:\n")[2].splitlines() == [
        "1. the model's reply is not a JSON object",
        "2. the model's reply is not a JSON object",
        '3. demo/it@1.0.0: output "mood": expected one of "good", "bad", got "so-so"',
        "4. It is not good.",
        "5. the model's reply was cut off at the limit of tokens. It must be shorter",
    ]


def test_a_refused_key_is_not_retried_or_recorded_and_no_other_key_is_sent(project, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-server")
    add_prompt(project, "retry: 3")
    model.replies = [401, 401]
    project.run("demo/it")
    project.write("skillpin.yaml", model.settings("api_key: sk-written-out"))
    run = project.run("demo/it")
    assert (model.keys, run.error["code"], run.error["data"]) == (
        ["Bearer none", "Bearer sk-written-out"],
        "model-error",
        {"status": 401},
    )
    assert ("refused Bearer ***" in run.error["message"], "sk-written" in json.dumps(run.to_json())) == (True, False)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{model: nonsense}", "Unknown model: nonsense"),
        ("{model: nonsense, api_key: k}", "Write provider:name"),
        ("{model: 'openai:gpt-5'}", "OPENAI_API_KEY"),
    ],
)
def test_a_model_that_cannot_be_set_up_says_why(project, monkeypatch, entry, words):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    project.write("skillpin.yaml", f"models: {{default: {entry}}}")
    add_prompt(project, "")
    error = project.run("demo/it").error
    assert (error["code"], words in error["message"]) == ("model-error", True)


def test_with_no_model_a_run_is_refused_with_the_lines_to_add(project):
    add_prompt(project, "model: small")
    assert project.check() == []
    with pytest.raises(skillpin.CheckError) as refusal:
        project.run("demo/it")
    (fault,) = refusal.value.faults
    assert (fault.code, fault.message, '  models:\n    small: {model: "openai:gpt-5"' in fault.hint) == (
        "no-model",
        "no model is configured",
        True,
    )


def test_help_and_a_check_of_prompts_import_no_model_library(project, model):
    add_prompt(project, MOOD)
    for command in ("--help", "check"):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "skillpin", command], capture_output=True, text=True
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert (done.returncode, "typer" in imported, imported & {"pydantic_ai", "openai", "mcp", "a2a", "httpx2"}) == (
            0,
            True,
            set(),
        )


def test_a_models_concurrency_holds_over_its_skills(project, model):
    project.write("skillpin.yaml", model.settings("concurrency: 2"))
    add_prompt(project, "")
    add_prompt(project, "", name="other")
    now, most = [], []

    def script(request):
        now.append(1)
        most.append(len(now))
        time.sleep(0.1)
        return str(now.pop())

    model.script = script
    flow = project.flow(
        "steps:\n  a: {uses: demo/it@1.0.0, for_each: [1, 2, 3]}\n  b: {uses: demo/other@1.0.0, for_each: [1, 2, 3]}"
    )
    assert (project.run(flow).status, len(most), max(most) <= 2) == ("succeeded", 6, True)


def test_wrong_arguments_and_unlisted_tools_go_back_before_anything_runs(project, model):
    add_work(project)
    add_work(project, name="other")
    add_prompt(project, AGENT + "requires: [demo/other@1.0.0]")
    model.replies = [
        calls(
            ("demo__work", {"name": "early"}),
            ("demo__work", {"nam": "x"}),
            ("demo__work", "{oops"),
            ("demo__other", {}),
        ),
        calls(("demo__work", {"name": "a"}), ("demo__work", {"name": "b", "fails": 1}), because="I need a and b."),
        "Done.",
    ]
    run = project.run("demo/it")
    assert (run.outputs, project.lines(), [tool["function"]["name"] for tool in model.requests[0]["tools"]]) == (
        {"text": "Done."},
        ["a", "b"],
        ["demo__work"],
    )
    told = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
    assert told[0] == "Not run, since another call of this turn was wrong. Ask again."
    assert all(
        each.startswith("Not run. arguments: ") and 'must fit {"type": "object", "properties": {"name"' in each
        for each in told[1:3]
    )
    assert (told[3], told[5]) == (
        'There is no tool "demo__other". The tools are: demo__work.',
        'It failed: [DOWN] b is down\n{"attempt": 1}',
    )
    assert [each.get("role") or each["uses"] for each in inner(run)] == [
        "model",
        "model",
        "demo/work@1.0.0",
        "demo/work@1.0.0",
        "model",
    ]
    assert inner(run)[1]["outputs"]["reason"] == "I need a and b."


def test_an_agent_can_be_a_tool_and_the_lock_reaches_through_both(project, model):
    add_prompt(project, "inputs: {q: string}\noutputs: {n: integer}\ntools: [std/chunk@1.0.0]", name="inner")
    add_prompt(project, "outputs: {n: integer}\ntools: [demo/inner@1.0.0]")
    model.replies = [
        calls(("demo__inner", {"q": "?"})),
        calls(("std__chunk", {"text": "ab", "size": 1})),
        calls(("final_result", {"n": 2})),
        {"n": 3},
    ]
    assert project.run(
        project.flow("steps: {it: {uses: demo/it@1.0.0}}\noutputs: {n: '${{ steps.it.outputs.n }}'}")
    ).outputs == {"n": 3}
    assert model.requests[-1]["messages"][-1]["content"] == '{"n": 2}'
    with skillpin.Project(".") as opened:
        opened.lock()
    assert list(json.loads(project.read("skillpin.lock"))["pins"]) == [
        "demo/inner@1.0.0",
        "demo/it@1.0.0",
        "std/chunk@1.0.0",
    ]


def test_an_agent_that_never_answers_or_calls_itself_is_stopped(project, model):
    add_work(project)
    add_prompt(project, AGENT + "max_turns: 3")
    add_prompt(project, "tools: [demo/ring@1.0.0]", name="ring")
    model.script = lambda request: calls((request["tools"][0]["function"]["name"], {}))
    assert (project.run("demo/it").error["code"], len(model.requests), len(project.lines())) == ("max-turns", 3, 2)
    assert (project.run("demo/ring").error["code"], len(model.requests)) == ("limit", 3 + 17)


def test_a_long_result_is_summarised_and_kept_whole_in_the_journal(project, model):
    project.skill("work", "outputs: {text: string}", "def main() -> str: return 'word ' * 1000")
    add_prompt(project, AGENT + "max_result: 100")
    model.replies = [calls(("demo__work", {})), "Words.", "More words. " * 50, "Done."]
    run = project.run("demo/it")
    assert (
        model.requests[-1]["messages"][-1]["content"]
        == "A summary of 5,012 characters:\nWords.\n" + ("More words. " * 5)[:50]
    )
    assert inner(run)[1]["outputs"] == {"text": "word " * 1000}


@pytest.mark.parametrize(
    ("skill", "head", "owner"),
    [("budget: {tokens: 300}", "", "demo/it@1.0.0"), ("", "budget: {tokens: 300}\n", "main")],
)
def test_a_budget_stops_it_and_counts_across_attempts_and_resumes(project, model, skill, head, owner):
    add_work(project)
    add_prompt(project, AGENT + skill)
    model.replies = ["", *[calls(("demo__work", {}))] * 5]
    run = project.run(project.flow(head + "steps: {it: {uses: demo/it@1.0.0, retry: {attempts: 5, backoff: 0s}}}"))
    assert (run.error["code"], run.error["message"]) == (
        "budget",
        f"{owner} has used 330 tokens, and its budget is 300",
    )
    assert [request["max_completion_tokens"] for request in model.requests] == [300, 190, 80]
    assert (project.do("resume", run.id).error["code"], len(model.requests), len(project.lines())) == ("budget", 3, 1)


def test_a_flows_budget_covers_its_items_and_a_skills_covers_each(project, model):
    add_prompt(project, "budget: {tokens: 110}")
    model.script = lambda request: "Done."
    run = project.run(
        project.flow(
            "budget: {tokens: 330}\nsteps: {it: {uses: demo/it@1.0.0, for_each: [1, 2, 3, 4], concurrency: 1}}"
        )
    )
    assert ([item["status"] for item in run.steps["it"]["items"]], len(model.requests)) == (
        ["succeeded"] * 3 + ["failed"],
        3,
    )


def test_an_agent_killed_midway_or_failed_by_an_outage_repeats_no_call(project, model):
    add_work(project)
    add_prompt(project, AGENT)
    model.replies = [
        calls(("demo__work", {"name": "a"})),
        calls(("demo__work", {"name": "b", "gate": "go"})),
        *[500] * 3,
        "Done.",
    ]
    process = project.start("run", "demo/it", "--id", "one")
    wait_for(lambda: project.lines() == ["a", "b"], 90)
    process.kill()
    finish(process)
    project.write("go", "")
    assert project.do("resume", "one").error["code"] == "model-error"
    assert project.do("resume", "one").outputs == {"text": "Done."}
    assert ([len(request["messages"]) for request in model.requests], project.lines()) == (
        [2, 4, 6, 6, 6, 6],
        ["a", "b", "b"],
    )


def test_a_tools_question_pauses_the_agent_and_costs_no_turn_twice(project, model):
    add_prompt(project, "outputs: {text: string}\ntools: [std/ask@1.0.0]")
    model.replies = [calls(("std__ask", {"question": "Which?"})), "Done."]
    paused = project.run("demo/it")
    assert (project.do("answer", paused.id, "That.").outputs, len(model.requests)) == ({"text": "Done."}, 2)
    assert model.requests[-1]["messages"][-1]["content"] == '{"answer": "That."}'


def test_a_skill_md_reads_its_own_files_and_no_others(project, model):
    project.write("skillpin.yaml", model.settings() + "agent_skills: {team: skills}")
    for name in ("notes", "other"):
        project.write(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Notes.\n---\nSee {{{{x}}}}.")
        project.write(f"skills/{name}/ref/a.md", f"Of {name}.")
    paths = ["./ref/a.md", "../other/ref/a.md", "ref/../../other/SKILL.md", str(project.root / "skillpin.yaml")]
    model.replies = [calls(*(("read_file", {"path": path}) for path in paths)), "Done."]
    assert project.run("team/notes", task="Go.").outputs == {"text": "Done."}
    told = [message["content"] for message in model.requests[-1]["messages"][3:]]
    assert (told[0], {each[:25] for each in told[1:]}, "See {{x}}." in model.said(0)) == (
        "Of notes.",
        {"It failed: [missing-file]"},
        True,
    )


def test_a_prompts_own_example_mocks_the_reply_and_is_not_shown_to_the_model(project, model):
    skill = """
        name: mood
        version: 1.0.0
        prompt: prompt.md
        outputs: {mood: string}
        checks: [{that: outputs.mood != 'odd'}]
        examples:
          - {mock: {mood: {outputs: {mood: sunny}}}, outputs: {mood: sunny}}
          - {mock: {mood: {outputs: {mood: odd}}}, error: check-failed}
    """
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write("skill_packs/demo/mood/prompt.md", "How is it?")
    project.write("skill_packs/demo/mood/skill.yaml", skill)
    model.script = lambda request: "fine"
    assert project.run("demo/mood").outputs == {"mood": "fine"}
    assert "sunny" not in str(model.requests)
    project.write("skillpin.yaml", "{}")
    assert project("test").out == "2 passed, 0 failed\n"
    project.write(
        "skill_packs/demo/mood/skill.yaml",
        skill.replace("{mock: {mood", "{mock: {mod", 1).replace("mood: odd", "mood: 1"),
    )
    assert project("test", "--json").codes == ["unknown-step", "bad-example"]
