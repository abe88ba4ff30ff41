"""Exported skills and `serve`, as `skills-ref` and a `deepagents` agent see them."""

import json
import subprocess
import sys

import pytest

import skillpin
from kit import ENVIRONMENT, uv
from skillpin_plugins.agent_skills.exporting import export

pytestmark = pytest.mark.services

AWKWARD = [
    ("_", "_", ""),
    ("a--b", "c_-", "Use when: x --- y ------ \"z\" 'q' \\ # {a} [b]\n---\nname: other"),
    ("p" * 60, "s" * 60, "😀" * 2000),
    ("1", "0", " \t\x00\x1b\x7f\x85\u2028\ufeff\uffff é "),
    ("null", "true", " " * 2000),
]
VALIDATE = """
import json, pathlib, sys, skills_ref
folders = [pathlib.Path(each) for each in sys.argv[1:]]
print(json.dumps([[skills_ref.validate(each), skills_ref.read_properties(each).description] for each in folders]))
"""
AGENT = """
import asyncio, json, os, re, sys
from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_mcp_adapters.client import MultiServerMCPClient

# Each move is made from what the agent has shown the model so far.
MOVES = [
    lambda seen: ("demo__add", {"a": 2, "b": 3}),
    lambda seen: ("read_file", {"file_path": re.search(r"/skills/[\\w-]+/SKILL.md", seen[0])[0]}),
    lambda seen: ("execute", {"command": re.sub("<.>", "20", re.search("skillpin run demo.*", seen[-1])[0])}),
]

class Scripted(BaseChatModel):
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **options):
        seen, turn = [each.text for each in messages], sum(each.type == "ai" for each in messages)
        if turn == len(MOVES):
            reply = AIMessage(json.dumps([each.text for each in messages if each.type in ("system", "tool")]))
        else:
            name, arguments = MOVES[turn](seen)
            reply = AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": str(turn)}])
        return ChatResult(generations=[ChatGeneration(message=reply)])

async def main():
    server = {"transport": "stdio", "command": "skillpin", "args": ["serve"], "env": dict(os.environ)}
    tools = await MultiServerMCPClient({"skillpin": server}).get_tools()
    backend = LocalShellBackend(root_dir=".", virtual_mode=True, inherit_env=True)
    agent = create_deep_agent(Scripted(), tools, skills=["/skills/"], backend=backend)
    print((await agent.ainvoke({"messages": "Add."}))["messages"][-1].text)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    """Runs a program in an environment of its own, since the adapter needs another `mcp` than skillpin does."""
    folder = tmp_path_factory.mktemp("agents")
    uv("venv", "-p", sys.executable, folder)
    uv("pip", "install", "-p", folder, "deepagents==0.7.32", "langchain-mcp-adapters==0.3.2", "skills-ref==0.1.1")
    command = folder / "bin/skillpin"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P -m skillpin "$@"\n')
    command.chmod(0o755)
    variables = {**ENVIRONMENT, "PATH": f"{command.parent}:{ENVIRONMENT['PATH']}", "LANGSMITH_TRACING": "false"}

    def run(program, *arguments):
        words = [folder / "bin/python", "-c", program, *arguments]
        done = subprocess.run(words, env=variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_skills_ref_accepts_an_export_of_any_name_and_description(project, peer):
    for pack, name, _ in AWKWARD:
        project.write(f"skill_packs/{pack}/pack.yaml", f"name: '{pack}'\nversion: 1.0.0")
        project.skill(f"'{name}'", "", "", pack=pack, folder="it")
    with skillpin.Project(project.root) as opened:
        cases = [(opened.skill(f"{pack}/{name}"), about) for pack, name, about in AWKWARD]
        cases += [(skill, skill.description) for skill in opened.skills() if skill.pin.pack == "std"]
        folders = [export(skill, about, root=project.root, into=project.root / "out").parent for skill, about in cases]
    problems, descriptions = zip(*peer(VALIDATE, *folders), strict=True)
    assert list(problems) == [[]] * len(cases)
    assert descriptions[1:4] == (AWKWARD[1][2], "😀" * 511 + "…", AWKWARD[3][2].strip())


@pytest.mark.long
def test_a_deep_agent_calls_a_served_pack_and_follows_an_exported_skill(project, peer):
    contract = "description: Add two numbers.\ninputs: {a: integer, b: integer}\noutputs: {sum: integer}"
    project.skill("add", contract, "def main(a: int, b: int) -> int: return a + b")
    assert project("export", "demo/add@1.0.0", "skills").code == 0
    system, called, _, ran = peer(AGENT)
    assert "**demo-add**: Add two numbers." in system
    assert json.JSONDecoder().raw_decode(called)[0] == {"sum": 5}
    assert json.JSONDecoder().raw_decode(ran)[0]["outputs"] == {"sum": 40}
