"""What providers do to a request and to a reply: strict modes, filters, limits on length and on rate."""

import pytest

from kit import add_work
from promptkit import add_prompt, inner, told
from scripted import calls, ending, http_error

TEXT = "outputs: {text: string}\n"
AGENT = TEXT + "tools: [demo/work@1.0.0]\n"
RETRY = "retry: {attempts: 3, backoff: 0s}\n"
ECHO = "def main(**given): return {'got': given}"


@pytest.mark.parametrize(
    ("field", "path"),
    [
        ("object", []),
        ("{type: array, items: {type: object}}", ["items"]),
        ("{type: object, properties: {more: {type: object}}, required: [more]}", ["properties", "more"]),
        ("{anyOf: [{type: object}, {type: integer}]}", ["anyOf", 0]),
        ("{type: object, properties: {a: {type: string}}, required: [a, b]}", []),
    ],
)
def test_a_free_object_may_be_filled_in_an_output_and_in_a_tools_input(project, model, field, path):
    project.skill("echo", f"inputs: {{data: {field}}}\noutputs: {{got: object}}", ECHO)
    add_prompt(project, f"outputs: {{data: {field}}}")
    add_prompt(project, f"outputs: {{data: {field}}}\ntools: [demo/echo@1.0.0]", name="agent")
    project.run("demo/it")
    project.run("demo/agent")
    native = model.requests[0]["response_format"]["json_schema"]
    tool, answer = (each["function"] for each in model.requests[1]["tools"])
    for definition in (native, tool, answer):
        schema = (definition.get("schema") or definition["parameters"])["properties"]["data"]
        for key in path:
            schema = schema[key]
        assert schema["additionalProperties"] is True
        assert not definition.get("strict")


@pytest.mark.parametrize(("field", "is_strict"), [("integer", True), ("{}", False)])
def test_a_schema_is_strict_unless_a_field_may_be_anything(project, model, field, is_strict):
    add_prompt(project, f"outputs: {{data: {field}}}")
    project.run("demo/it")
    assert model.requests[0]["response_format"]["json_schema"]["strict"] is is_strict


def test_a_null_for_an_optional_field_is_left_out_unless_the_field_admits_it(project, model):
    place = "{type: object, properties: {city: {type: string}, zip: {type: string}}, required: [city]}"
    fields = f"""{{
      count: {{type: integer, default: 2}}, note: {{type: [string, 'null'], default: x}},
      places: {{type: array, items: {place}}}, home: {{anyOf: [{place}, {{type: 'null'}}]}}, free: object}}"""
    project.skill("echo", f"inputs: {fields}\noutputs: {{got: object}}", ECHO)
    add_prompt(project, f"outputs: {fields}\ntools: [demo/echo@1.0.0]")
    oslo = {"city": "Oslo", "zip": None}
    given = {"count": None, "note": None, "places": [oslo], "home": oslo, "free": {"a": None}}
    model.replies = [calls(("demo__echo", given)), given]
    run = project.run("demo/it")
    meant = {"count": 2, "note": None, "places": [{"city": "Oslo"}], "home": {"city": "Oslo"}, "free": {"a": None}}
    assert inner(run)[1]["outputs"] == {"got": meant}
    assert run.outputs == meant


@pytest.mark.parametrize(
    ("reply", "words", "requests"),
    [
        (ending("content_filter", "Half a"), "filter stopped the reply (content_filter)", 1),
        (ending("guardrail_intervened", "Blocked."), "(guardrail_intervened)", 1),
        (ending("stop", None, refusal="I cannot help with that."), "refused: I cannot help with that.", 1),
        (ending("error", "Half a"), "broke off the reply (error)", 3),
    ],
)
def test_a_reply_that_was_stopped_fails_the_step_and_a_resume_asks_anew(project, model, reply, words, requests):
    add_prompt(project, TEXT + RETRY)
    model.replies = [*[reply] * requests, "Whole."]
    run = project.run("demo/it")
    assert run.error["code"] == "model-error"
    assert words in run.error["message"]
    assert len(model.requests) == requests
    resumed = project.do("resume", run.id)
    assert resumed.outputs == {"text": "Whole."}
    assert [turn["tokens"]["output"] for turn in inner(resumed)] == [10] * (requests + 1)


def test_an_agent_whose_first_reply_broke_off_still_runs_no_tool_twice(project, model):
    add_work(project)
    add_prompt(project, AGENT + RETRY + "checks: [{that: outputs.text == 'Good.'}]")
    broken = ending("error", **calls(("demo__work", {"name": "broken"}))[1])
    model.replies = [broken, calls(("demo__work", {"name": "a"})), "Bad.", "Good."]
    assert project.run("demo/it").outputs == {"text": "Good."}
    assert project.lines() == ["a"]
    assert "Do not repeat them" in model.said()


def test_no_call_of_a_reply_that_was_cut_off_runs(project, model):
    add_work(project)
    add_prompt(project, "tools: [demo/work@1.0.0]")
    model.replies = [ending("length", **calls(("demo__work", ""))[1]), ending("length", "Next I will")]
    run = project.run("demo/it")
    assert project.lines() == []
    assert "your reply was cut off" in told(model)[0]
    assert run.error["code"] == "bad-output"


@pytest.mark.parametrize(
    ("error", "requests"),
    [
        (http_error(429, "Slow down.", code="rate_limit_exceeded"), 3),
        (http_error(503, "Overloaded."), 3),
        (http_error(429, "No credit.", code="insufficient_quota", type="insufficient_quota"), 1),
    ],
)
def test_each_attempt_is_one_request_and_a_lack_of_credit_is_not_retried(project, model, error, requests):
    add_prompt(project, TEXT + RETRY)
    model.script = lambda request: error
    assert error[2]["error"]["message"] in project.run("demo/it").error["message"]
    assert len(model.requests) == requests


def test_a_server_gets_the_limit_on_a_reply_under_both_names_until_it_refuses_the_older(project, model):
    project.write("skillpin.yaml", model.settings("max_tokens: 50"))
    add_prompt(project, TEXT)
    refusal = http_error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    model.replies = ["One.", refusal, "Two.", "Three."]
    flow = project.flow("steps: {it: {uses: demo/it@1.0.0, for_each: [1, 2, 3], concurrency: 1}}")
    assert project.run(flow).status == "succeeded"
    assert [request.get("max_tokens") for request in model.requests] == [50, 50, None, None]
    assert {request["max_completion_tokens"] for request in model.requests} == {50}
