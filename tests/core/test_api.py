"""The Python API."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import skillpin
from kit import wait_for

FLOW = "inputs: {text: string}\nsteps: {a: {uses: std/chunk@1.0.0, with: {text: '${{ inputs.text }}', size: 1}}}\noutputs: {n: '${{ steps.a.outputs.chunks }}'}"  # fmt: skip


def test_every_public_name_exists():
    assert all(getattr(skillpin, name) for name in skillpin.__all__)


def test_without_a_project_nothing_is_written_in_the_callers_folder(project):
    project.write("it.yaml", FLOW)
    run = skillpin.run("it.yaml", {"text": "ab"})
    assert (run.status, run.outputs, run.steps["a"]["uses"]) == ("succeeded", {"n": ["a", "b"]}, "std/chunk@1.0.0")
    assert [path.name for path in project.root.iterdir()] == ["it.yaml"]


def test_the_project_is_found_from_the_flow_file(project, tmp_path, monkeypatch):
    project.write("skillpin.yaml", "")
    project.flow(FLOW)
    monkeypatch.chdir(tmp_path)
    run = skillpin.run("project/flows/main.yaml", {"text": "a"})
    assert project("runs", "--json").json["runs"][0]["id"] == run.id


def test_the_blocking_call_works_inside_a_running_loop(project):
    async def notebook():
        return skillpin.run("std/chunk", {"text": "a", "size": 1})

    assert asyncio.run(notebook()).outputs == {"chunks": ["a"]}


def test_a_refusal_and_a_failure_are_different_errors(project):
    with pytest.raises(skillpin.CheckError) as refused:
        skillpin.run("std/fail@1.0.0", {"mesage": "x"})
    assert {fault.code for fault in refused.value.faults} == {"missing-input", "unknown-input"}
    with pytest.raises(skillpin.RunError, match=r'failed at step "fail": \[FAILED\] x') as failed:
        skillpin.run("std/fail@1.0.0", {"message": "x"})
    assert failed.value.run.status == "failed"


def test_a_flow_that_is_checked_once_serves_many_runs_at_once(project):
    async def many():
        async with skillpin.Project(".") as opened:
            flow = opened.flow(project.flow(FLOW))
            project.flow("no longer a flow")
            return await asyncio.gather(*(opened.run(flow, {"text": str(n)}) for n in range(10)))

    assert [run.outputs["n"] for run in asyncio.run(many())] == [[str(n)] for n in range(10)]


def test_threads_with_loops_of_their_own_can_share_a_project(project):
    project.write("skillpin.yaml", "durability: normal")
    flow = project.flow(
        "steps: {a: {uses: std/chunk@1.0.0, for_each: [a, b, c, d], with: {text: '${{ item }}', size: 1}}}"
    )
    with skillpin.Project(".") as opened, ThreadPoolExecutor(8) as threads:
        runs = list(threads.map(lambda _: asyncio.run(opened.run(flow)), range(100)))
        assert {(run.status, len(opened.get_run(run.id).steps["a"]["outputs"])) for run in runs} == {("succeeded", 4)}


def test_closing_a_project_leaves_nothing_behind(project):
    project.skill("it", "", "def main(): ...")
    threads = set(threading.enumerate())
    project.run("demo/it")
    before = list(sys.path), list(sys.meta_path), set(sys.modules)
    project.run("demo/it")
    assert (sys.path, sys.meta_path, set(sys.modules)) == before
    assert list((project.root / ".skillpin/live").iterdir()) == []
    wait_for(lambda: set(threading.enumerate()) <= threads)
