"""Tool objects of LangChain and FastMCP as the implementations of skills."""

import hashlib
import json

import pytest

from kit import Folder
from once import once

pytestmark = pytest.mark.services

TOOLS = '''
from datetime import date
from typing import Annotated
from uuid import uuid4

import fastmcp, skillpin
from fastmcp.dependencies import Depends
from fastmcp.tools import Tool as FastTool, ToolResult
from fastmcp.utilities.types import Image
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, ToolException, tool
from pydantic import AfterValidator, BaseModel, Field

class Stay(BaseModel):
    nights: int
    weekday: int

class Guest(BaseModel):
    name: str

def stay(guest: Guest, start: date, nights: Annotated[int, AfterValidator(lambda n: n * 2)] = 1) -> Stay:
    """Price a stay.

    Args:
        start: The first night.
    """
    if not guest.name:
        raise skillpin.SkillError("Who?", "NO_NAME")
    return Stay(nights=nights, weekday=start.weekday())

async def shout(text: str) -> str:
    """Shout."""
    return text.upper()

lc_stay, lc_shout = tool(stay), tool(shout)
fast_stay, fast_shout = FastTool.from_function(stay), FastTool.from_function(shout)
lc_single = Tool("single", str.upper, "Shout.")
lc_schema = StructuredTool(
    name="s", description="Shout.", func=lambda text: text.upper(),
    args_schema={"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)

class Shouter(BaseTool):
    name: str = "shouter"
    description: str = "Shout."
    ending: str = ""

    def _run(self, text: str, run_manager=None) -> str:
        return text.upper() + self.ending

lc_class = Shouter(ending="!")

@tool(response_format="content_and_artifact")
def lc_artifact(text: str):
    """Split."""
    return text, text.split()

def refuse(text: str) -> str:
    """Refuse."""
    raise ToolException("no")

lc_handled = StructuredTool.from_function(refuse, handle_tool_error=True)
fast_error = FastTool.from_function(lambda text: ToolResult("no", is_error=True), name="e")

fast_image = FastTool.from_function(lambda: Image(data=b"GIF89a", format="gif"), name="i")
fast_mixed = FastTool.from_function(lambda: ["Look.", Image(data=b"GIF89a", format="gif")], name="m")

@tool
def lc_injected(user: Annotated[str, InjectedToolArg]) -> str:
    """Needs an agent."""

server = fastmcp.FastMCP()

@server.tool
def fast_depends(text: str, ending: str = Depends(lambda: "?")) -> str:
    return text + ending

def with_context(ctx: fastmcp.Context) -> str: ...
fast_context = FastTool.from_function(with_context)

def stamp(id: Annotated[str, Field(default_factory=lambda: uuid4().hex)]) -> str:
    """Its default differs each time."""
    return id

lc_stamp, fast_stamp = tool(stamp), FastTool.from_function(stamp)

@skillpin.skill
@tool
def decorated(text: str, times: int = 2) -> str:
    """Repeat."""
    return text * times
'''
# One process does it all, since the frameworks take seconds to import.
PROGRAM = """
import asyncio, json, pathlib, sys, skillpin
from skillpin_plugins.python.authoring import contract_for

pack, seen = pathlib.Path("skill_packs/demo").resolve(), {"contracts": {}, "results": []}
calls = json.loads(sys.argv[1])
for name in dict(calls):
    path = pack / name / "skill.yaml"
    if name != "decorated" and not path.exists():
        seen["contracts"][name] = contract = contract_for(pack, None, pack / "tools.py", name)
        path.parent.mkdir()
        path.write_text(f"name: {name}\\nversion: 1.0.0\\npython: ../tools.py:{name}\\n{contract}")
with skillpin.Project() as project:
    seen["faults"] = [[fault.file.split("/")[-2], fault.code, fault.message] for fault in project.check()]
    project.fix()
with skillpin.Project() as project:
    seen["fixed"] = (pack / "wrong/skill.yaml").read_text()
    for name, inputs in calls:
        run = asyncio.run(project.trial(f"demo/{name}", inputs))
        seen["results"].append(run.outputs or run.error["code"])
    seen["stamps"] = [asyncio.run(project.run(f"demo/{name}_stamp")).outputs["id"] for name in ["lc", "fast"] * 2]
print(json.dumps(seen))
"""
STAY = {"guest": {"name": "Ada"}, "start": "2024-01-03", "nights": 2}
CASES = [
    *[(name, STAY, {"nights": 4, "weekday": 2}) for name in ("lc_stay", "fast_stay", "wrong", "apart")],
    *[(name, {**STAY, "guest": {"name": ""}}, "NO_NAME") for name in ("lc_stay", "fast_stay")],
    *[(name, {"text": "a"}, {"result": "A"}) for name in ("lc_shout", "fast_shout", "lc_schema")],
    ("lc_single", {"tool_input": "a"}, {"result": "A"}),
    ("lc_class", {"text": "a"}, {"result": "A!"}),
    ("lc_artifact", {"text": "a b"}, {"content": "a b", "artifact": ["a", "b"]}),
    ("lc_handled", {"text": "a"}, "exception"),
    ("fast_error", {"text": "a"}, "tool-error"),
    (
        "fast_image",
        {},
        {
            "image": {
                "$file": hashlib.sha256(b"GIF89a").hexdigest(),
                "name": "image.gif",
                "media_type": "image/gif",
                "size": 6,
            }
        },
    ),
    ("fast_mixed", {}, "bad-output"),
    ("fast_depends", {"text": "a"}, {"result": "a?"}),
    ("decorated", {"text": "a"}, {"result": "aa"}),
]
STAY_FIELDS = """
inputs: {guest: {type: object, properties: {name: string}, required: [name]}, start: {type: string, format: date}, nights: {type: integer, default: 1}}
outputs: {nights: integer, weekday: integer}
"""
CACHED = "inputs: {id: {type: string, optional: true}}\noutputs: {id: string}\neffects: none\ncache: 1d"
BY_HAND = {
    "lc_schema": ("lc_schema", "inputs: {text: string}\noutputs: {result: string}"),
    "lc_single": ("lc_single", "inputs: {tool_input: string}\noutputs: {result: string}"),
    "fast_image": ("fast_image", "outputs: {image: file}"),
    "wrong": (
        "lc_stay",
        STAY_FIELDS.replace("default: 1", "default: 7").replace("weekday: integer", "weekday: string"),
    ),
    "apart": ("lc_stay", STAY_FIELDS + "isolation: process"),
    "extra": ("fast_shout", "inputs: {text: integer, loud: boolean}\noutputs: {result: string}"),
    **{name: (name, CACHED) for name in ("lc_stamp", "fast_stamp")},
    "injected": ("lc_injected", ""),
    "context": ("fast_context", ""),
}


@pytest.fixture(scope="module")
def seen(frameworks, tmp_path_factory):
    def run(folder):
        project = Folder(folder)
        project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0\n")
        project.write("skill_packs/demo/tools.py", TOOLS)
        for name, (tool, contract) in BY_HAND.items():
            head = f"name: {name}\nversion: 1.0.0\npython: ../tools.py:{tool}\n"
            project.write(f"skill_packs/demo/{name}/skill.yaml", head + contract)
        calls = json.dumps([case[:2] for case in CASES])
        project.write("seen.json", json.dumps(frameworks.run(PROGRAM, calls, cwd=folder)))

    return json.loads((once(tmp_path_factory, "tool-objects", run) / "seen.json").read_text())


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[0] for case in CASES])
def test_a_tool_object_runs_as_its_framework_would_run_it_and_never_hides_a_failure(seen, number):
    assert seen["results"][number] == CASES[number][2]


@pytest.mark.parametrize("name", ["lc_stay", "fast_stay"])
def test_a_contract_is_written_from_a_tool_object(seen, name):
    contract = seen["contracts"][name]
    assert contract.startswith('description: "Price a stay."\n')
    assert 'start: {type: string, format: date, description: "The first night."}' in contract
    assert "nights: {type: integer, default: 1}" in contract
    assert contract.endswith("outputs:\n  nights: integer\n  weekday: integer\n")


def test_the_definition_check_compares_with_the_tool_and_fix_mends_it(seen):
    assert sorted((skill, code) for skill, code, _ in seen["faults"]) == [
        ("context", "missing-function"),
        ("extra", "type-mismatch"),
        ("extra", "unknown-parameter"),
        ("injected", "missing-function"),
        ("wrong", "default-mismatch"),
        ("wrong", "type-mismatch"),
    ]
    messages = {skill: message for skill, _, message in seen["faults"]}
    assert 'needs "user", which only a LangChain agent can inject' in messages["injected"]
    assert 'needs "ctx", the context that only a FastMCP server has' in messages["context"]
    assert "weekday: integer" in seen["fixed"]


def test_a_result_that_rests_on_a_default_factory_is_not_cached(seen):
    assert len(set(seen["stamps"])) == 4
