"""The agent frameworks beside skillpin: our tools in their agents, and their tools as our skills."""

import ast
import json
import re
import sys
from pathlib import Path

import pytest

import skillpin
from kit import CHECKOUT, Folder, add_work, uv
from once import once

pytestmark = pytest.mark.services
each_framework = pytest.mark.parametrize("framework", ["pydantic-ai", "langchain", "agents-sdk"])

ECHO = """
description: Book a trip.
when: the user wants to travel
inputs:
  from: {type: string, description: Where it starts.}
  config: {enum: [fast, cheap]}
  seats: {type: integer, minimum: 1, default: 1}
  note: {type: string, optional: true}
  owner: {type: [string, "null"], optional: true}
  stops: {type: array, items: {type: object, properties: {city: {type: string}, nights: {type: integer}}, required: [city]}, optional: true}
outputs: {got: object}
"""
TRIP = {"from_": "Oslo", "config_": "fast"}
CALLS = [
    ("demo__book", TRIP),
    ("demo__book", {**TRIP, "seats": None, "note": None, "owner": None, "stops": [{"city": "Rome", "nights": None}]}),
    ("demo__book", {**TRIP, "seats": 0}),
    ("demo__work", {"fails": 1}),
    ("flow__refund", {}),
    ("flow__refund", {}),
]


def test_the_frameworks_can_share_an_environment_with_skillpin(tmp_path):
    wanted = [CHECKOUT / "pyproject.toml", Path(__file__).with_name("frameworks.txt")]
    uv("pip", "compile", "-p", sys.executable, *wanted, "-c", CHECKOUT / "constraints.txt", "-o", tmp_path / "all.txt")
    assert "mcp==2." in (tmp_path / "all.txt").read_text()


@pytest.fixture(scope="module")
def agents(frameworks, tmp_path_factory):
    """By framework, the tools that its model was shown and the results that it read."""

    def run(folder):
        project = Folder(folder)
        project.skill("book", ECHO, "def main(**inputs): return {'got': inputs}")
        add_work(project)
        project.flow("steps: {pay: {uses: demo/work@1.0.0, approve: 'Refund?'}}", "refund")
        program = Path(__file__).with_name("agent_loops.py").read_text()
        project.write("seen.json", json.dumps(frameworks.run(program, json.dumps(CALLS), cwd=folder)))

    return json.loads((once(tmp_path_factory, "agent-loops", run) / "seen.json").read_text())


def as_data(text):
    return json.loads(text) if text.startswith('{"') else ast.literal_eval(text)


@each_framework
def test_a_model_is_shown_the_whole_contract(agents, framework):
    description, schema = agents[framework][0]["demo__book"]
    assert "Book a trip.\nUse when: the user wants to travel" in description
    assert schema["properties"]["from_"]["description"] == "Where it starts."
    fits = skillpin.compile_schema(schema).is_valid
    assert fits(CALLS[1][1])
    assert not fits({**CALLS[1][1], "config_": "slow"})
    assert not fits({**CALLS[1][1], "seats": 0})
    assert not fits({**CALLS[1][1], "stops": [{"nights": 1}]})


@each_framework
def test_the_skill_gets_what_the_model_meant(agents, framework):
    plain, with_nulls = map(as_data, agents[framework][1][:2])
    assert plain == {"got": {"from": "Oslo", "config": "fast", "seats": 1}}
    assert with_nulls == {"got": {**plain["got"], "owner": None, "stops": [{"city": "Rome"}]}}


@each_framework
def test_the_agent_goes_on_after_a_refusal_a_failure_and_a_pause_and_reads_why(agents, framework):
    refused, failed, paused, repeated = agents[framework][1][2:]
    assert re.fullmatch(r'error\[bad-input\] input "seats".*\nNothing ran.', refused)
    assert re.match(r"error\[DOWN\].*Run \d.* may have changed something", failed, re.DOTALL)
    assert "It waits for a person to answer: Refund?" in paused
    assert repeated.startswith("Nothing new was started")
    assert repeated.endswith(paused)
