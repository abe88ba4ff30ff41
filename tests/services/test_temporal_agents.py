"""On Temporal: approvals on a skill and on a tool, an agent's files, and what the run has cost."""

import pytest

from kit import add_work
from promptkit import add_prompt, told
from scripted import calls
from skillpin import File
from temporal_kit import OnTemporal, replay

pytestmark = pytest.mark.services

FLOW = """
inputs: {scan: file}
steps:
  first: {uses: demo/guarded@1.0.0, with: {name: step}}
  agent: {uses: demo/it@1.0.0, needs: first, with: {scan: "${{ inputs.scan }}"}}
"""


def test_each_approval_is_asked_once_and_only_what_was_approved_runs(project, model, temporal):
    project = OnTemporal(project.root, temporal)
    project.write("skillpin.yaml", model.settings("price: {input: 10, output: 100}"))
    add_work(project)
    add_work(project, "approve: Skill?", name="guarded")
    add_prompt(project, "inputs: {scan: file}\ntools: [demo/guarded@1.0.0, {uses: demo/work@1.0.0, approve: Tool?}]")
    model.replies = [calls(("demo__guarded", {"name": "refused"}), ("demo__work", {"name": "tool"})), "Done."]
    with project.worker():
        run = project.run(project.flow(FLOW), scan=File.from_bytes(b"\x89PNG\r\n\x1a\n", name="a.png"))
        for answer in (True, False, True):
            run = project.do("answer", run.id, answer)
    assert run.status == "succeeded"
    assert [answer["question"] for answer in run.answers] == ["Skill?", "Skill?", "Tool?"]
    assert project.lines() == ["step", "tool"]
    assert told(model)[0].startswith("It failed: [rejected]")
    assert "image_url" in [part["type"] for part in model.parts()]
    assert run.cost == 0.004
    replay(project.histories(), project.root)
