"""What a run has used of models, and what that cost."""

import asyncio

import pytest

import skillpin
from kit import add_flow_skill, add_work, work
from promptkit import add_prompt

CACHED = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
CACHED["prompt_tokens_details"] = {"cached_tokens": 800}
PRICE = "price: {input: 10, cached: 1, output: 100}"


@pytest.fixture(autouse=True)
def priced(project, model):
    project.write("skillpin.yaml", model.settings(PRICE))
    model.usage = CACHED
    model.script = lambda request: model.replies.pop(0) if model.replies else "Good."
    add_prompt(project, "outputs: {text: string}\nchecks: [{that: outputs.text == 'Good.'}]")


@pytest.mark.parametrize("engine", ["", "engine: {memory: {}}"], ids=["local", "engine"])
def test_a_run_adds_up_its_items_nested_flows_and_rejected_attempts(project, model, engine):
    project.write("skillpin.yaml", model.settings(PRICE) + engine)
    add_flow_skill(project, "nested", "steps: {each: {uses: demo/it@1.0.0, for_each: [1, 2]}}")
    flow = (
        "steps: {a: {uses: demo/it@1.0.0, retry: {attempts: 2, backoff: 0s}}, b: {uses: demo/nested@1.0.0, needs: a}}"
    )
    model.replies = ["Bad."]
    with skillpin.Project() as opened:
        returned = asyncio.run(opened.run(project.flow(flow)))
        for run in (returned, opened.get_run(returned.id)):
            assert run.tokens == {"input": 4000, "cached": 3200, "output": 40}
            assert run.cost == 0.0152
            assert run.unpriced_tokens == 0


def test_the_commands_agree(project, model):
    words = "1,010 tokens (1,000 in, 800 of them cached; 10 out), at a cost of 0.0038"
    done = project("run", "demo/it", "--id", "r")
    assert done.out == "Good.\n"
    assert words in done.err
    assert words in project("runs", "r").out
    project.write("cases.jsonl", '{"with": {}, "outputs": {"text": "Good."}}')
    (of_stats,) = project("stats", "--json").json["skills"]
    (of_eval,) = project("eval", "demo/it", "--data", "cases.jsonl", "--json").json["targets"]
    for figures in (project("runs", "r", "--json").json, of_stats, of_eval):
        assert figures["tokens"] == {"input": 1000, "cached": 800, "output": 10}
        assert figures["cost"] == 0.0038


def test_a_budget_counts_cached_tokens_once(project):
    run = project.run(
        project.flow("budget: {tokens: 1500}\nsteps: {it: {uses: demo/it@1.0.0, for_each: [1, 2], concurrency: 1}}")
    )
    assert run.error["data"]["tokens"] == run.tokens["input"] + run.tokens["output"] == 2020


def test_a_step_that_is_cached_or_reused_is_not_paid_for_again(project, model):
    add_work(project)
    flow = project.flow("steps:\n  it: {uses: demo/it@1.0.0, cache: 1h}\n" + work("later", "needs: it"))
    first = project.run(flow)
    assert first.cost == 0.0038
    for run in (project.run(flow), project.do("rerun", first.id, from_step="later")):
        assert run.steps["it"]["reused_from"] == first.id
        assert run.tokens == {"input": 0, "output": 0}
        assert run.cost is None


def test_cached_tokens_cost_the_full_price_unless_they_have_their_own_and_tokens_without_any_are_named(project, model):
    free = f"  free: {{model: scripted, base_url: '{model.url}'}}\n"
    project.write("skillpin.yaml", model.settings("price: {input: 10, output: 100}") + free + "record: summary")
    add_prompt(project, "model: free", name="other")
    run = project.run(project.flow("steps: {a: {uses: demo/it@1.0.0}, b: {uses: demo/other@1.0.0}}"))
    assert run.cost == 0.011
    assert run.unpriced_tokens == 1010


def test_a_providers_list_price_is_lower_for_cached_tokens(project, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    project.write("skillpin.yaml", "models: {default: {model: 'openai-chat:gpt-4o', api_key: none}}")
    with_cache = project.run("demo/it").cost
    model.usage = {**CACHED, "prompt_tokens_details": None}
    assert 0 < with_cache < project.run("demo/it").cost
