"""An agent written with a2a-sdk alone, as its samples are. The text of a task's first message says what it does."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from kit import wait_for


class PlainAgent(AgentExecutor):
    """`started` and `cancelled` hold the first texts of tasks, and `headers` and `times` those of each request.

    A request for whose ASGI scope `refuses` is true gets a 429, with `retry_after`. `parts` has those of each first
    message. A `reply` takes the place of every task's parts. GET /file gives some bytes, and /to?URL redirects.
    """

    def __init__(self):
        self.started, self.cancelled, self.headers, self.metadata = [], [], [], []
        self.released, self.is_down, self.store = set(), False, InMemoryTaskStore()
        self.parts, self.reply = [], []
        self.times, self.refuses, self.retry_after = [], None, ""

    async def execute(self, context, event_queue):
        text, task = context.get_user_input(), context.current_task
        if text == "chat":
            await event_queue.enqueue_event(new_text_message("Just a message."))
            return
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)

        def say(words):
            return updater.new_agent_message([new_text_part(words)])

        if task:
            if text == "again":
                await updater.requires_input(say("Which city?"))
                return
            await updater.start_work()
            parts = [new_text_part(f"Sunny in {text}.")]
        else:
            self.started.append(text)
            self.parts.append(list(context.message.parts))
            self.metadata.append(context.message.metadata)
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
            await updater.start_work(say("Looking"))
            ending = {"weather": updater.requires_input, "no": updater.reject, "login": updater.requires_auth}.get(text)
            if ending or (text.startswith("flaky") and self.started.count(text) == 1):
                await (ending or updater.failed)(say("Which city?" if text == "weather" else "Not now."))
                return
            while text.startswith("hold") and text not in self.released:
                await asyncio.sleep(0.01)
            await asyncio.sleep(6 if text == "slow" else 0)
            parts = [*map(new_data_part, get_data_parts(context.message.parts))] or [
                new_text_part("Done: "),
                new_text_part(text),
            ]
        await updater.add_artifact(self.reply or parts)
        await updater.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.current_task.history[0].parts[0].text)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@contextmanager
def plain_agent(streaming=True, protocol="1.0"):
    """Gives the agent, with its `url` and its `card`, which may be changed."""
    agent, listening = PlainAgent(), socket.create_server(("127.0.0.1", 0))
    agent.url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    agent.card = AgentCard(
        name="Forecaster",
        description="Knows the weather.",
        version="1.4.0",
        supported_interfaces=[
            AgentInterface(url=f"{agent.url}/rpc", protocol_binding="JSONRPC", protocol_version=protocol)
        ],
        capabilities=AgentCapabilities(streaming=streaming),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[
            AgentSkill(id="Forecast", name="Forecast", description="Say what the weather will be.", tags=["weather"]),
            AgentSkill(
                id="echo",
                name="Echo",
                description="Give data back.",
                tags=["data"],
                input_modes=["application/json"],
                output_modes=["application/json"],
            ),
        ],
    )
    handler = DefaultRequestHandler(agent, agent.store, agent.card)
    app = Starlette(
        routes=[
            *create_agent_card_routes(agent.card),
            *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True),
            Route("/file", Response(b"fetched")),
            Route("/to", lambda request: RedirectResponse(request.url.query)),
        ]
    )

    async def noting(scope, receive, send):
        agent.headers.append({name.decode(): value.decode() for name, value in scope["headers"]})
        agent.times.append(time.monotonic())
        if agent.refuses and agent.refuses(scope):
            headers = [(b"retry-after", agent.retry_after.encode())]
            await send({"type": "http.response.start", "status": 429, "headers": headers})
            return await send({"type": "http.response.body"})
        if agent.is_down:
            await send({"type": "http.response.start", "status": 503})
            return await send({"type": "http.response.body"})
        return await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(noting, lifespan="off", log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
    thread.start()
    try:
        wait_for(lambda: server.started)
        yield agent
    finally:
        server.should_exit = True
        thread.join(10)
