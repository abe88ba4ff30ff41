"""Reused work is counted once, can be replayed, and ends with a change of the model."""

import asyncio

import pytest

import skillpin
from reusekit import add, add_flow, flow_text, reused, step, take_log
from skillpin_plugins.stats.report import report


@pytest.fixture
def prompt(project, model):
    project.write("skill_packs/ask/pack.yaml", "name: ask\nversion: 1.0.0")
    contract = "inputs: {x: {}}\noutputs: {y: integer}"
    project.write("skill_packs/ask/ask/skill.yaml", f"name: ask\nversion: 1.0.0\nprompt: prompt.md\n{contract}")
    project.write("skill_packs/ask/ask/prompt.md", "Count {{ inputs.x }}.")
    model.script = lambda request: {"y": 1}


def figures(project, pin):
    with skillpin.Project(project.root) as opened:
        (found,) = (each for each in report(opened)["skills"] if each["name"] == pin)
    return found


def test_tokens_count_once_in_stats_and_not_against_the_budget_of_a_rerun(project, model, prompt):
    steps = step("a", "ask", 0), step("b", "ask", "$inputs.n", "needs: a")
    first = project.run(project.flow(flow_text(*steps, inputs="{n: {default: 1}}")))
    project.flow("budget: {tokens: 150}\n" + project.read("flows/main.yaml"))
    second = project.do("rerun", first.id, {"n": 2}, latest=True)
    assert second.status == "succeeded"
    assert [turn["role"] for turn in second.steps["a"]["steps"].values()] == ["model"]
    counted = figures(project, "ask/ask@1.0.0")
    assert (counted["calls"], counted["tokens"]["input"], len(model.requests)) == (3, 300, 3)


def test_another_model_ends_the_reuse_and_the_hits(project, model, prompt):
    main = project.flow(flow_text(step("a", "ask", 0, "cache: 1h")))
    first = project.run(main)
    assert reused(project.run(main)) == {"a": first.id}
    project.write("skillpin.yaml", model.settings().replace("scripted", "another"))
    assert reused(project.do("rerun", first.id, cache=False)) == {}
    assert reused(project.run(main)) == {}


def test_a_rerun_can_be_replayed_without_the_earlier_run(project):
    add(project, "put", "writes")
    add(project, "broken", "writes", 'raise skillpin.SkillError("down", "DOWN")')
    add(project, "ask", "none", 'return {"y": await ctx.ask("How many?", "integer")}')
    inner = [
        step("p", "ask"),
        step("q", "put", "@p", "approve: Sure?"),
        step("r", "broken", 0, "on_failure: continue"),
        step("s", "broken", 0, "fallback: {outputs: {y: 0}}"),
    ]
    add_flow(project, "sub", flow_text(*inner, output="q"))
    main = project.flow(flow_text(step("a", "sub"), output="a"))
    first = project.run(main)
    project.do("answer", first.id, 4)
    project.do("answer", first.id, True)
    project.do("rerun", first.id)
    assert figures(project, "broken/broken@1.0.0")["calls"] == 2
    assert figures(project, "ask/ask@1.0.0")["questions"] == 1
    take_log(project)
    with skillpin.Project(project.root) as opened:
        with opened._runner.journal.storage.transaction():
            opened._runner.journal.storage.delete_run(first.id)
        replayed = asyncio.run(opened.replay(main)).data
    assert [(case["status"], case["reason"]) for case in replayed["cases"]] == [("same", None)]
    assert set(take_log(project)) == {"a.p"}
