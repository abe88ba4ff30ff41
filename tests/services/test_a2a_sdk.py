"""skillpin and programs written with a2a-sdk alone call each other."""

import asyncio
import re
import subprocess
import sys

import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_data_parts, get_message_text, new_text_message
from a2a.types import GetTaskRequest, Role, SendMessageRequest, TaskState

from kit import CHECKOUT, serving
from plain_agent import plain_agent

pytestmark = pytest.mark.services

ORDER = """
import skillpin
async def main(ctx: skillpin.Context, item) -> str:
    return f"{await ctx.ask(f'How many of {item}?', 'integer')} x {item}"
"""


@pytest.mark.parametrize("streaming", [True, False])
def test_a_plain_client_calls_skillpin_through_a_question(project, streaming):
    async def converse(url):
        async with await create_client(url, ClientConfig(streaming=streaming)) as client:

            async def say(text, task_id=None):
                request = SendMessageRequest(message=new_text_message(text, task_id=task_id, role=Role.ROLE_USER))
                events = [event async for event in client.send_message(request)]
                return events[0].task.id, (events[-1].status_update if streaming else events[-1].task).status

            task_id, status = await say("tea")
            assert (status.state, get_message_text(status.message)) == (
                TaskState.TASK_STATE_INPUT_REQUIRED,
                "How many of tea?",
            )
            assert (await say("3", task_id))[1].state == TaskState.TASK_STATE_COMPLETED
            return await client.get_task(GetTaskRequest(id=task_id))

    project.skill("order", "inputs: {item: string}\noutputs: {order: string}", ORDER)
    with serving(project) as server:
        task = asyncio.run(converse(server.url))
    assert get_data_parts(task.artifacts[0].parts) == [{"order": "3 x tea"}]


def test_skillpin_calls_a_plain_server_through_a_question(project):
    with plain_agent() as agent:
        project.write("skillpin.yaml", f"a2a: {{sky: {{url: '{agent.url}'}}}}")
        assert project("import", "a2a", "sky").code == 0
        paused = project("run", "sky/forecast", "-i", "text=weather", "--json")
        assert (paused.code, paused.json["questions"][0]["question"]) == (3, "Which city?")
        assert project("answer", paused.json["id"], "Oslo", "--json").json["outputs"] == {"text": "Sunny in Oslo."}
        assert agent.started == ["weather"]


def test_the_client_in_the_manual_works(project):
    code = re.search('title="call.py"\n(.*?)```', (CHECKOUT / "docs/a2a.md").read_text(), re.DOTALL)[1]
    project("init")
    with serving(project) as server:
        assert subprocess.check_output([sys.executable, "-c", code, server.url], text=True) == "Hello, Ada!\n"
