"""On Temporal: a run keeps its arm, and both canaries and replays go by the runs that the server has."""

import asyncio

import pytest

import skillpin
from kit import wait_for
from temporal_kit import OnTemporal, replay

pytestmark = pytest.mark.services

OLD, NEW = "demo/price@1.0.0", "demo/price@1.1.0"


def test_detached_runs_of_another_machine_halt_a_canary(project, temporal, tmp_path):
    project = OnTemporal(project.root, temporal)
    project.skill("price", "", "def main(): pass")
    project.skill("price", "", "def main(): raise ValueError", version="1.1.0", folder="later")
    canary = f"canary: {{uses: {NEW}, share: 100%, halt: 2}}"
    path = project.flow(f"steps:\n  a: {{uses: {OLD}, {canary}, on_failure: continue}}\n")
    with project.worker():
        for _ in range(2):
            assert project.do("run", path, detach=True).steps["a"]["uses"] == NEW
        with skillpin.Project(project.root, home=tmp_path / "elsewhere") as other:
            wait_for(lambda: sum(bool(ended) for _, ended in asyncio.run(other.engine.recent(5))) == 2, pause=0.1)
            run = asyncio.run(other.run(path))
    assert run.steps["a"]["uses"] == OLD
    assert [warning["code"] for warning in run.warnings] == ["canary-halted"]
    replay(project.histories(), project.root)


def test_runs_that_only_the_server_has_are_replayed_without_a_worker(project, temporal, tmp_path):
    project = OnTemporal(project.root, temporal)
    project.skill("price", "effects: none\noutputs: {y: integer}", "def main() -> int: return 1")
    project.skill("save", "effects: writes\ninputs: {y: integer}", "def main(y): print(y, file=open('log', 'a'))")
    save = "{uses: demo/save@1.0.0, with: {y: '${{ steps.a.outputs.y }}'}}"
    path = project.flow(f"steps: {{a: {{uses: {OLD}}}, b: {save}}}")
    with project.worker():
        project.run(path)
    project.skill("price", "effects: none\noutputs: {y: integer}", "def main() -> int: return 2")
    with skillpin.Project(project.root, home=tmp_path / "elsewhere") as other:
        wait_for(lambda: any(ended for _, ended in asyncio.run(other.engine.recent(5))), pause=0.1)
        [case] = asyncio.run(other.replay(path)).data["cases"]
    assert [(each["path"], each["old"], each["new"]) for each in case["differences"]] == [("steps.b.inputs.y", 1, 2)]
    assert project.lines() == ["1"]
