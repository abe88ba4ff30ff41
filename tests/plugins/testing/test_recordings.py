"""Honest examples of prompts, and `test --record`."""

import asyncio
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import skillpin
from kit import ENVIRONMENT
from scripted import calls
from skillpin_plugins.sdk.examples import run_examples
from skillpin_plugins.sdk.recordings import Recorder

SKILL = "skill_packs/demo/mood/skill.yaml"
PROMPT = "skill_packs/demo/mood/prompt.md"
RECORDING = "skill_packs/demo/mood/.recordings/skill.json"
MOOD = """
name: mood
version: 1.0.0
prompt: prompt.md
inputs: {text: string, tone: {type: string, default: plain}}
outputs: {mood: {enum: [good, bad]}}
examples:
  - {with: {text: Lovely}, outputs: {mood: good}}
  - {with: {text: Broken}, outputs: {mood: bad}}
"""
TOKEN = "token-0123456789abcdef"


def examine(project, target="demo/mood", **options):
    """Run a target's examples. Gives the problems of each, and the recorder's warnings."""
    recorder = Recorder(**options)
    with skillpin.Project(project.root, plugins=[recorder]) as opened:
        results = asyncio.run(run_examples(opened, [target], recorder))
    return [case["problems"] for case in results.cases], [fault.message for fault in recorder.warnings]


def edit(project, file, old, new):
    assert old in project.read(file)
    project.write(file, project.read(file).replace(old, new))


@pytest.fixture
def mood(project, model):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write(SKILL, MOOD)
    project.write(PROMPT, "Judge: {{ inputs.text }}")
    model.script = lambda request: {"mood": "good" if "Lovely" in request["messages"][1]["content"] else "bad"}


def test_an_example_is_left_out_of_its_own_prompt_in_a_test_and_not_in_a_run(project, model, mood):
    assert examine(project) == ([[], []], [])
    instructions = model.requests[0]["messages"][0]["content"]
    assert "Lovely" not in instructions
    assert "Broken" in instructions
    with skillpin.Project(".") as opened:
        asyncio.run(opened.trial(project.flow("steps: {a: {uses: demo/mood@1.0.0, with: {text: ' LOVELY'}}}")))
    assert "Lovely" not in model.said()
    project.run("demo/mood", text="Lovely")
    assert "Lovely" in model.requests[-1]["messages"][0]["content"]


def test_the_command_records_and_then_it_and_pytest_need_no_model(project, model, mood):
    project.flow("steps: {a: {uses: demo/mood@1.0.0, with: {text: Lovely}}}")
    with skillpin.Project(".") as opened:
        opened.lock()
    assert project("test", "--record").out == "2 passed, 0 failed\nRecorded the replies for 2 examples.\n"
    assert "Lovely" not in project.read(RECORDING)
    with skillpin.Project(".", locked=True) as opened:
        assert opened.check() == []

    project.write("skillpin.yaml", "")
    assert project("test").out == "2 passed, 0 failed\n"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "skillpin_plugins.testing.pytest_plugin", "skill_packs"]
    environment = {**ENVIRONMENT, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "2 passed" in subprocess.run(command, capture_output=True, text=True, env=environment).stdout
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        (PROMPT, "Judge", "Weigh", "the prompt of demo/mood changed"),
        (SKILL, "text: Broken", "text: Torn", "the prompt of demo/mood changed"),
        (SKILL, "text: Lovely", "text: Lovely!", "this example is new, or its inputs changed"),
        (SKILL, "default: plain", "default: dry", "the inputs of demo/mood changed"),
        (SKILL, "[good, bad]", "[good, bad, odd]", "the contract of demo/mood changed"),
        ("skillpin.yaml", "model: scripted", "model: other", "the model of demo/mood changed"),
        (SKILL, "version: 1.0.0", "version: 1.0.1", None),
        ("skillpin.yaml", "/v1", "/v2", None),
    ],
)
def test_a_stale_recording_says_what_changed_and_never_falls_back_on_the_model(
    project, model, mood, file, old, new, cause
):
    examine(project, record=True)
    edit(project, file, old, new)
    stale = f"the recording is stale: {cause}. Renew it with `skillpin test --record {SKILL}`."
    assert examine(project)[0][0] == ([stale] if cause else [])
    assert len(model.requests) == 2
    examine(project, record=True)
    assert examine(project)[0] == [[], []]
    assert len(json.loads(project.read(RECORDING))["examples"]) == 2


def test_an_outage_keeps_the_earlier_recording_and_a_damaged_one_is_refused(project, model, mood):
    examine(project, record=True)
    model.script = lambda request: 400
    assert examine(project, record=True)[1] == ["the example was not recorded, since demo/mood failed"] * 2
    assert examine(project)[0] == [[], []]
    project.write(RECORDING, "<<<<<<< HEAD")
    assert examine(project)[0][0] == ["the recording is damaged, or was made by a later skillpin"]


def test_a_recorded_agent_still_runs_its_tools_unless_they_are_mocked(project, model, mood):
    code = "def main() -> str:\n    open('log', 'a').write('ran\\n')\n    return open('note').read()"
    project.skill("look", "outputs: {note: string}", code)
    project.write("note", "one")
    examples = "examples: [{with: {text: a}}, {with: {text: b}, mock: {demo/look: {outputs: {note: fake}}}}]"
    project.write(SKILL, MOOD.partition("examples")[0] + f"tools: [demo/look@1.0.0]\n{examples}")
    model.script = lambda request: (
        calls((request["tools"][0]["function"]["name"], {})) if len(request["messages"]) == 2 else {"mood": "good"}
    )
    assert examine(project, record=True) == ([[], []], [])
    assert "fake" in model.said()
    assert examine(project)[0] == [[], []]
    assert project.lines() == ["ran", "ran"]
    project.write("note", "two")
    assert "the conversation of demo/mood changed" in examine(project)[0][0][0]


class Service(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.command)
        self.send_response(404 if "gone" in self.path else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"n": 1, "echo": self.headers["X-Key"] if "echo" in self.path else ""}).encode())

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def service(project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", TOKEN)
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        project.write(
            "skillpin.yaml", f"http: {{shop: {{url: '{url}', headers: {{X-Key: '${{{{ env.SHOP_KEY }}}}'}}}}}}"
        )
        project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
        yield server
        server.shutdown()


def add_remote(project, method, effects, examples):
    head = (
        f"name: mood\nversion: 1.0.0\nhttp: {{service: shop, method: {method}, path: '/{{id}}'}}\neffects: {effects}\n"
    )
    project.write(SKILL, head + f"inputs: {{id: string}}\noutputs: {{n: integer, echo: string}}\nexamples: {examples}")


def test_a_remotes_replies_and_refusals_are_recorded_without_secrets(project, service):
    add_remote(project, "GET", "reads", "[{with: {id: echo}, outputs: {n: 1}}, {with: {id: gone}, error: http-404}]")
    assert examine(project, record=True) == ([[], []], ["a reply holds a secret, which was masked"])
    assert TOKEN not in project.read(RECORDING)
    project.write("skillpin.yaml", "")
    assert examine(project)[0] == [[], []]
    edit(project, SKILL, "'/{id}'", "'/v2/{id}'")
    assert "the definition of demo/mood changed" in examine(project)[0][0][0]
    assert service.seen == ["GET", "GET"]


def test_a_remote_that_writes_is_recorded_only_when_allowed_and_is_not_called_again(project, service):
    add_remote(project, "POST", "writes", "[{with: {id: a}, outputs: {n: 1}}]")
    assert "demo/mood@1.0.0 may write, so it was not called" in examine(project, record=True)[0][0][0]
    assert service.seen == []
    assert examine(project, record=True, allow_writes=True)[0] == [[]]
    assert examine(project, record=True)[0] == [[]]
    assert examine(project)[0] == [[]]
    assert service.seen == ["POST"]


def test_a_fallback_does_not_hide_a_stale_recording(project, service):
    add_remote(project, "GET", "reads", "[]")
    step = "{uses: demo/mood@1.0.0, with: {id: a}, fallback: {outputs: {n: 1, echo: ''}}}"
    flow = project.flow(f"steps: {{a: {step}}}\nexamples: [{{}}]")
    assert examine(project, flow, record=True)[0] == [[]]
    edit(project, flow, "id: a", "id: b")
    assert "the inputs of demo/mood changed" in examine(project, flow)[0][0][0]
