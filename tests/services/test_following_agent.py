"""The OpenAI Agents SDK, with its default timeout of 5 s, follows a longer run that pauses for an approval."""

import json
import sys

import pytest

import skillpin
from kit import serving

pytestmark = pytest.mark.services

WORK = """
import time
def main(name: str, seconds: float) -> str:
    print(name, file=open("log", "a"))
    time.sleep(seconds)
    return f"{name} is done"
"""
FLOW = """
inputs: {before: number, after: number}
steps:
  quote: {uses: demo/work@1.0.0, with: {name: quote, seconds: "${{ inputs.before }}"}}
  pay: {uses: demo/work@1.0.0, with: {name: pay, seconds: "${{ inputs.after }}"}, needs: quote, approve: Pay it?}
outputs: {receipt: "${{ steps.pay.outputs.said }}"}
"""
# The model knows only what the tools have told it in words. The owner approves once the model has been told of that.
AGENT = """
import asyncio, json, re, subprocess, sys
from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

set_tracing_disabled(True)
place, inputs = json.loads(sys.argv[1]), sys.argv[2]
heard, owners = [], []

def think(call):
    results = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
    if not results:
        return [function_call("flow__main", inputs, call_id="start")]
    heard.append(text := results[-1][0]["text"])
    command = re.search(r"skillpin answer \\S+", text)
    if command and not owners:
        owners.append(subprocess.Popen([sys.executable, "-m", *command[0].split(), "yes"], stdout=subprocess.DEVNULL))
    advice = re.search(r"Call (\\w+) with (\\{.*?\\})", text)
    return [function_call(advice[1], advice[2], call_id=str(len(results))) if advice else assistant_message(text)]

async def main():
    async with (MCPServerStreamableHttp if "url" in place else MCPServerStdio)(place) as server:
        agent = Agent("buyer", model=ScriptedModel([ModelStep.respond(think)] * 200), mcp_servers=[server])
        result = await Runner.run(agent, "Pay.", max_turns=200)
        print(json.dumps([result.final_output, heard, server.client_session_timeout_seconds, owners[0].wait()]))

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("transport", "wait", "before", "after"),
    [
        ("http", "1s", 5.5, 0),
        pytest.param("http", "4s", 15, 15, marks=pytest.mark.long),
        pytest.param("stdio", "4s", 15, 15, marks=pytest.mark.long),
    ],
)
def test_the_agents_sdk_gets_the_result_of_a_long_run_that_paused(frameworks, project, transport, wait, before, after):
    project.skill("work", "inputs: {name: string, seconds: number}\noutputs: {said: string}", WORK)
    project.flow(FLOW)

    def run_agent(**place):
        inputs = {"before": before, "after": after}
        return frameworks.run(AGENT, json.dumps(place), json.dumps(inputs), cwd=project.root)

    if transport == "stdio":
        printed = run_agent(command=sys.executable, args=["-m", "skillpin", "serve", "--wait", wait])
    else:
        with serving(project, "--wait", wait) as server:
            printed = run_agent(url=f"{server.url}/mcp")
    final, heard, timeout, exit_code_of_answer = printed
    assert (json.loads(final), timeout, exit_code_of_answer) == ({"receipt": "pay is done"}, 5, 0)
    assert {json.loads(text.splitlines()[0])["status"] for text in heard[:-1]} == {"running", "paused"}
    assert project.lines() == ["quote", "pay"]
    with skillpin.Project(project.root) as opened:
        assert [run.status for run in opened.runs()] == ["succeeded"]
