import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request

import skillpin
from kit import add_work, work
from skillpin_plugins.stats.metrics import Metrics

WORK = "demo/work@1.0.0"


@pytest.fixture
def measure(project):
    """Awaits a method of the project, and gives its run and the samples so far that are not zero."""
    add_work(project)
    metrics = Metrics()

    def do(method, *arguments):
        run = None
        with skillpin.Project(".") as opened, opened.following(metrics.observe), suppress(skillpin.RunError):
            run = asyncio.run(getattr(opened, method)(*arguments))
        text = metrics.respond(Request({"type": "http", "headers": []})).body.decode()
        return run, {
            (sample.name.removeprefix("skillpin_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.value and sample.name.startswith("skillpin") and sample.name.endswith(("total", "count", "ing"))
        }

    return do


def test_calls_retries_and_checks_are_each_counted_once(project, measure):
    checked = (
        "retry: {attempts: 2, backoff: 1ms}, checks: [{that: outputs.attempt > 5}], fallback: {uses: demo/plain@1.0.0}"
    )
    add_work(project, name="plain")
    loop = "  b: {uses: demo/work@1.0.0, for_each: [0, 1], with: {fails: '${{ item }}'}, min_success: 0.5}\n"
    run, _ = measure(
        "run", project.flow("steps:\n" + work("a", checked) + loop + work("c", "approve: Go") + work("d", "if: false"))
    )
    assert measure("answer", run.id, True)[1] == {
        ("runs_total", "main", "paused"): 1,
        ("runs_total", "main", "succeeded"): 1,
        ("run_seconds_count", "main"): 1,
        ("calls_total", WORK, "succeeded"): 2,
        ("calls_total", WORK, "degraded"): 1,
        ("calls_total", WORK, "failed"): 1,
        ("calls_total", "demo/plain@1.0.0", "succeeded"): 1,
        ("call_seconds_count", WORK): 4,
        ("call_seconds_count", "demo/plain@1.0.0"): 1,
        ("retries_total", WORK): 1,
        ("failed_checks_total", WORK): 2,
    }


def test_tokens_and_cost_go_by_skill_and_model(project, measure, model):
    project.write("skillpin.yaml", model.settings("price: {input: 1000, output: 10000}"))
    project.write("skill_packs/demo/p/skill.yaml", "name: p\nversion: 1.0.0\nprompt: p.md\noutputs: {n: integer}")
    project.write("skill_packs/demo/p/p.md", "Count.")
    model.replies.append({"n": 1})
    assert {key: value for key, value in measure("run", "demo/p")[1].items() if key[0][:3] != "run"} == {
        ("calls_total", "demo/p@1.0.0", "succeeded"): 1,
        ("call_seconds_count", "demo/p@1.0.0"): 1,
        ("tokens_total", "input", "scripted", "demo/p@1.0.0"): 100,
        ("tokens_total", "output", "scripted", "demo/p@1.0.0"): 10,
        ("cost_total", "scripted", "demo/p@1.0.0"): 0.2,
    }


@pytest.mark.parametrize("is_copy", [True, False])
def test_a_server_counts_a_run_that_it_only_waits_for_and_warns_once_that_a_worker_does_too(project, caplog, is_copy):
    add_work(project)
    metrics = Metrics()
    with (
        skillpin.Project(".") as opened,
        opened.following(lambda event: metrics.observe(replace(event, is_copy=is_copy))),
    ):
        asyncio.run(opened.run(WORK))
    for _ in range(2):
        scraped = metrics.respond(Request({"type": "http", "headers": []})).body.decode()
        assert f'skillpin_runs_total{{flow="{WORK}",status="succeeded"}} 1.0' in scraped
    assert caplog.text.count("do not add this server's figures") == is_copy


def test_names_past_the_cap_share_one_label(project, measure, monkeypatch):
    monkeypatch.setattr("skillpin_plugins.stats.metrics.MAX_LABEL_VALUES", 2)
    for name in "abcda":
        _, samples = measure("run", project.flow("steps:\n" + work("x"), name))
    assert {key[1]: value for key, value in samples.items() if key[0] == "runs_total"} == {"a": 2, "b": 1, "(other)": 2}
