import socket
import subprocess
import sys

import pytest

from collector import Collector
from kit import ENVIRONMENT, add_flow_skill, add_work, work
from promptkit import add_prompt
from scripted import calls
from skillpin_plugins.otel.settings import is_wanted
from skillpin_plugins.sdk.tracing import incoming

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{SPAN}-01"
OWN = """
from opentelemetry import trace
{} main():
    with trace.get_tracer("mine").start_as_current_span("own", attributes={{"n": 1}}) as span:
        span.add_event("half")
"""
LEAKY = """
import skillpin
def main(ctx: skillpin.Context, text: str):
    raise skillpin.SkillError(f"bad {text} with {ctx.secret('KEY')}", "BAD")
"""


@pytest.fixture
def collector(project):
    add_work(project)
    with Collector() as server:
        project.write("skillpin.yaml", f"http: {{far: {{url: '{server.url}'}}}}")
        contract = "name: get\nversion: 1.0.0\nhttp: {service: far, path: /}\noutputs: {text: string}"
        project.write("skill_packs/demo/get/skill.yaml", contract)
        yield server


def chain(*steps):
    """A flow of (name, skill, more keys), one after the other."""
    needs = ["", *(name for name, _, _ in steps)]
    lines = [
        f"  {n}: {{uses: demo/{s}@1.0.0, needs: [{a}], {more}}}\n"
        for (n, s, more), a in zip(steps, needs, strict=False)
    ]
    return "steps:\n" + "".join(lines)


def test_a_run_is_one_trace_through_flows_workers_requests_and_a_pause(project, collector):
    contract = project.read("skill_packs/demo/work/skill.yaml").split("\n", 3)[3]
    project.skill(
        "spare", contract, "def main(name='', fails=0, gate=''): return dict(name='', attempt=1, key='', feedback=1)"
    )
    project.skill("plain", "", OWN.format("def"))
    project.skill("waits", "", OWN.format("async def"))
    project.skill("apart", "isolation: process", OWN.format("async def"))
    add_flow_skill(project, "inner", chain(("a", "plain", ""), ("b", "waits", "approve: Go")))
    flow = chain(
        ("again", "work", "with: {fails: 1}, retry: {attempts: 2, backoff: 1ms}"),
        ("down", "work", "with: {fails: 9}, fallback: {uses: demo/spare@1.0.0}"),
        ("never", "work", "if: false"),
        ("each", "apart", "for_each: [1, 2], concurrency: 1"),
        ("nest", "inner", ""),
        ("get", "get", ""),
    )
    env = {**collector.env, "TRACEPARENT": PARENT, "TRACESTATE": "a=b"}
    paused = project("run", project.flow(flow), "--id", "one", env=env)
    assert paused.code == 3, paused.err
    assert project("answer", "one", "yes", env=collector.env).code == 0
    assert "\n".join(["", *collector.tree(SPAN)]) == """
run main (paused)
  step again
    attempt demo/work@1.0.0 (failed)
    attempt demo/work@1.0.0
  step down (degraded)
    attempt demo/work@1.0.0 (failed)
    step fallback
      attempt demo/spare@1.0.0
  step each
    item each
      attempt demo/apart@1.0.0
        own
    item each
      attempt demo/apart@1.0.0
        own
  step nest (paused)
    attempt demo/inner@1.0.0 (paused)
      step a
        attempt demo/plain@1.0.0
          own
      step b (paused)
  resume main
    step nest
      attempt demo/inner@1.0.0
        step b
          attempt demo/waits@1.0.0
            own
    step get
      attempt demo/get@1.0.0"""  # fmt: skip
    assert len({span["id"] for span in collector.spans}) == len(collector.spans) == 29
    assert {(span["trace"], span["service"]) for span in collector.spans} == {(TRACE, "skillpin")}
    assert [(span["n"], span["events"]) for span in collector.named("own")] == [("1", ["half"])] * 4
    ((request,), (attempt,)) = collector.calls, collector.named("attempt demo/get@1.0.0")
    assert (request["traceparent"], request["tracestate"]) == (f"00-{TRACE}-{attempt['id']}-01", "a=b")


def test_steps_that_are_cut_off_end_with_their_flow(project, collector):
    add_flow_skill(project, "inner", "steps:\n" + work("a", gate="never"))
    project("run", project.flow(chain(("nest", "inner", "timeout: 300ms"))), env=collector.env)
    assert collector.tree() == [
        "run main (failed)",
        "  step nest (failed)",
        "    attempt demo/inner@1.0.0 (failed)",
        "      step a (cancelled)",
        "        attempt demo/work@1.0.0 (cancelled)",
    ]


@pytest.mark.parametrize("asks", ["", "1"])
def test_payloads_stay_out_unless_asked_for_and_secrets_always(project, collector, asks):
    project.skill("leaky", "inputs: {text: string}", LEAKY)
    env = {**collector.env, "KEY": "hunter2-hunter2", "SKILLPIN_PAYLOADS": asks}
    project("run", "demo/leaky", "-i", "text=private hunter2-hunter2", env=env)
    (step,) = collector.named("step leaky")
    told = ("bad private *** with ***", '{"text":"private ***"}') if asks else ("BAD", None)
    assert (step["error.type"], step["error"], step.get("skillpin.inputs")) == ("BAD", *told)
    assert (b"hunter2" in collector.raw, b"private" in collector.raw) == (False, bool(asks))


def test_a_run_that_is_not_sampled_sends_no_span_and_says_so_to_others(project, collector):
    env = {**collector.env, "OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}
    assert project("run", "demo/get", env=env).code == 0
    assert (collector.spans, collector.calls[0]["traceparent"][-3:]) == ([], "-00")


def test_with_traces_off_a_callers_trace_is_passed_on(project, collector):
    project.do("run", "demo/get", caller={"traceparent": PARENT})
    project.run("demo/get")
    assert [each["traceparent"] for each in collector.calls] == [PARENT, None]


def test_a_collector_that_never_answers_costs_only_its_spans(project):
    add_work(project)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        outcome = project(
            "run", "demo/work", env={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": "999"}
        )
    assert outcome.code == 0
    assert outcome.err.endswith("Some spans are lost: the collector did not take them in time.\n")


def python(code, **env):
    return subprocess.run([sys.executable, "-c", code], env={**ENVIRONMENT, **env}, capture_output=True, text=True)


def test_without_the_variables_there_is_no_observer_and_no_import(project):
    add_work(project)
    code = "import skillpin, sys; skillpin.run('flows/main.yaml'); print(skillpin.Plugins().observers(), 'opentelemetry' in sys.modules)"
    project.write("skillpin.yaml", "")
    project.flow("steps:\n" + work("a"))
    assert python(code).stdout == "[] False\n"


@pytest.mark.cold
def test_with_the_plugin_switched_off_the_variables_start_nothing(project, collector):
    project.skill("look", "outputs: {traced: boolean}", "import sys\ndef main(): return 'opentelemetry' in sys.modules")
    flow = project.flow(
        chain(("look", "look", ""), ("get", "get", "")) + "outputs:\n  traced: ${{ steps.look.outputs.traced }}"
    )
    env = {**collector.env, "SKILLPIN_DISABLE_PLUGINS": "otel", "TRACEPARENT": PARENT}
    assert project("run", flow, "--json", env=env).json["outputs"] == {"traced": False}
    assert collector.spans == []
    assert collector.calls[0]["traceparent"] == PARENT


def test_a_missing_extra_is_a_warning_with_its_command(project):
    code = "import skillpin, sys; sys.modules['opentelemetry.sdk'] = None; print(skillpin.run('std/chunk', dict(text='a', size=1)).status)"
    done = python(code, OTEL_TRACES_EXPORTER="console")
    assert done.stdout == "succeeded\n"
    assert done.stderr == "The OTEL_* variables ask for traces, which need an extra: pip install 'skillpin[otel]'\n"


@pytest.mark.parametrize(
    "more", [{"OTEL_SDK_DISABLED": "True"}, {"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_EXPORTER_OTLP_ENDPOINT": " "}]
)
def test_the_standard_variables_switch_traces_off(monkeypatch, more):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318")
    assert is_wanted()
    for name, value in more.items():
        monkeypatch.setenv(name, value)
    assert not is_wanted()


@pytest.mark.parametrize(
    "bad",
    [
        7,
        "",
        PARENT.upper(),
        f"{PARENT}-x",
        f"ff{PARENT[2:]}",
        PARENT.replace(TRACE, "0" * 32),
        PARENT.replace(SPAN, "0" * 16),
    ],
)
def test_a_bad_traceparent_is_ignored(bad):
    assert incoming({"traceparent": bad, "tracestate": "a=b"}) == {}


def test_a_later_version_is_read_and_a_state_cannot_add_a_header():
    assert incoming({"traceparent": f"01{PARENT[2:]}-x", "tracestate": "a=b\r\nX: y"}) == {"traceparent": PARENT}


def test_model_spans_follow_the_conventions_for_generative_ai(project, collector, model):
    project.write("skillpin.yaml", model.settings().replace("model: ", "temperature: 0, max_tokens: 50, model: ", 1))
    add_prompt(project, "outputs: {text: string}\ntools: [demo/work@1.0.0]\nretry: {attempts: 2, backoff: 0}")
    model.replies = [calls(("demo__work", {"name": "a"})), 503, "Done."]
    assert project("run", "demo/it", env=collector.env).out == "Done.\n"

    first, failed, last = sorted(collector.named("chat scripted"), key=lambda span: span["start"])
    request = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.max_tokens": "50",
        "gen_ai.request.temperature": 0,
        "server.address": "127.0.0.1",
        "server.port": str(model.server_port),
    }
    assert all(request.items() <= span.items() for span in (first, failed, last))
    assert failed["error.type"] == "model-error"
    assert last["gen_ai.response.finish_reasons"] == {"values": [{"stringValue": "stop"}]}
    assert last["gen_ai.response.id"]
    agents = [
        (span["gen_ai.operation.name"], span["gen_ai.agent.name"]) for span in collector.named("attempt demo/it@1.0.0")
    ]
    assert agents == [("invoke_agent", "demo/it")] * 2
    (tool,) = [span for span in collector.spans if span.get("gen_ai.operation.name") == "execute_tool"]
    assert tool["gen_ai.tool.name"] == "demo/work"
    assert b"Do it." not in collector.raw
