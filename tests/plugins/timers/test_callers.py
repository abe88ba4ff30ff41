"""What remote callers are told of a run that sleeps."""

import asyncio

from mcp import Client

from kit import add_work, serving, wait_for, work
from plugins.a2a.test_a2a_server import Caller, said, state
from timekit import DAY, pass_time


def test_they_learn_when_it_wakes_and_get_its_result_by_coming_back(project):
    add_work(project)
    project.flow("steps:\n  nap: {uses: std/sleep@1.0.0, with: {duration: 3d}}\n" + work("after", "needs: nap"))

    def call(tool, **arguments):
        async def main():
            async with Client(f"{server.url}/mcp", cache=None) as client:
                return await client.call_tool(tool, arguments)

        return asyncio.run(main())

    with serving(project, "--wait", "200ms") as server:
        run_id = call("flow__main").meta["skillpin/run_id"]
        wait_for(lambda: "It sleeps until" in call("run_result", run_id=run_id).content[0].text)
        agent = Caller(server)
        task = agent.send({}, skill="flow__main", waits=False)
        wait_for(lambda: "message" in agent.call("GetTask", id=task["id"])["status"], pause=0.05)
        task = agent.call("GetTask", id=task["id"])
        assert state(task) == "working"
        assert said(task).startswith("It sleeps until")

        pass_time(project, 3 * DAY)
        wait_for(lambda: agent.state(task) == "completed", pause=0.05)
        wait_for(lambda: call("run_result", run_id=run_id).meta["skillpin/status"] == "succeeded")
    assert project.lines() == ["after", "after"]


def test_a_call_that_cannot_come_back_does_not_wait_for_days(project):
    project.flow("steps: {nap: {uses: std/sleep@1.0.0, with: {duration: 3d}}}")

    async def call(server):
        async with Client(f"{server.url}/mcp", cache=None) as client:
            return await client.call_tool("flow__main", {})

    with serving(project) as server:
        result = asyncio.run(call(server))
    assert result.is_error
    assert "It sleeps until" in result.content[0].text
