"""A Python flow on an engine, and through the servers."""

from flowkit import add_shop, pause_and_finish_without_its_files, python_flow
from kit import serving
from mcp_caller import Caller
from webkit import Page


def test_it_runs_on_the_memory_engine(project):
    add_shop(project)
    project.write("skillpin.yaml", "engine: {memory: {}}")
    pause_and_finish_without_its_files(project)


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
