"""A Python flow on an engine, and through the servers."""

import asyncio
import json

import skillpin
from flowkit import add_shop, pause_and_finish_without_its_files, python_flow
from kit import serving
from mcp_caller import Caller
from webkit import Page


def test_it_runs_on_the_memory_engine(project):
    add_shop(project)
    project.write("skillpin.yaml", "engine: {memory: {}}")
    pause_and_finish_without_its_files(project)


def test_a_slow_report_does_not_undo_a_later_one(project, monkeypatch):
    attempt = skillpin.Project.attempt

    def attempt_with_slow_reports(self, request, report):
        async def report_slowly(message):
            await asyncio.sleep(0.3 if '"running"' in json.dumps(message) else 0)
            await report(message)

        return attempt(self, request, report_slowly)

    monkeypatch.setattr(skillpin.Project, "attempt", attempt_with_slow_reports)
    add_shop(project)
    project.write("skillpin.yaml", "engine: {memory: {}}")
    body = 'await asyncio.gather(save(what="slow", seconds=0.1), save(what="quick"))\nawait ctx.ask("Go on?", {})'
    paused = project.run(python_flow(project, body))
    assert project.do("answer", paused.id, True).status == "succeeded"
    assert sorted(project.lines()) == ["quick", "slow"]


def test_it_is_a_tool_and_its_run_is_drawn(project):
    add_shop(project)
    body = 'await save(what="x")\nreturn {"v": (await price(sku=sku))["cents"]}'
    python_flow(
        project,
        body,
        above="from typing import TypedDict\nclass Out(TypedDict): v: int",
        signature="sku: str",
        returns="Out",
    )
    with serving(project) as server, Page(server.url) as page:
        assert Caller(server).call("flow__main", sku="ab") == 200
        (run,) = page.read("runs")["runs"]
        nodes = page.read("run", id=run["id"])["nodes"]
    assert [(node["name"], node["status"], node["after"]) for node in nodes] == [
        ("save", "succeeded", []),
        ("price", "succeeded", ["save"]),
    ]
