"""The MCP server: its transports, and telling clients of a reload."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import BaseRoute, Route

from skillpin_plugins.mcp import library
from skillpin_plugins.mcp.catalog import Catalog
from skillpin_plugins.mcp.stdio import Lines
from skillpin_plugins.mcp.tools import Tools
from skillpin_plugins.server.guard import MAX_BODY_BYTES
from skillpin_plugins.server.service import Service

_LEGACY_NEWS = {
    ToolsListChanged: types.ToolListChangedNotification,
    PromptsListChanged: types.PromptListChangedNotification,
    ResourcesListChanged: types.ResourceListChangedNotification,
}


class _Server(Server[Any]):
    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        """The HTTP transport has no other way to be told that lists change."""
        return super().create_initialization_options(NotificationOptions(True, True, True))


class McpServer:
    def __init__(self, service: Service, catalog: bool) -> None:
        self._service = service
        self._tools = Catalog(service) if catalog else Tools(service)
        self._bus = InMemorySubscriptionBus()
        self._listed: dict[ServerEvent, object] = {}
        self._server = _Server(
            "skillpin",
            version=version("skillpin"),
            get_tool_input_schema=lambda name: None,  # No input is mirrored in a header.
            on_list_tools=self._tools.list,
            on_call_tool=self._tools.call,
            on_subscriptions_listen=ListenHandler(self._bus),
        )
        library.install(self._server, service)
        self._server.middleware.clear()  # The SDK's span for each request, which would only wrap the run's own.
        self._server.add_notification_handler("notifications/initialized", types.NotificationParams, self._keep_told)

    async def _start(self) -> None:
        await self._announce()
        self._service.reload_listeners.append(lambda: self._service.spawn(self._announce()))

    async def serve_stdio(self, reading: int, writing: int) -> None:
        """Until stdin ends."""
        await self._start()
        lines: Any = Lines(reading, writing, self._service.stop)
        async with stdio_server(lines, lines) as (incoming, outgoing), outgoing:
            await self._server.run(incoming, lines, self._server.create_initialization_options())

    @asynccontextmanager
    async def routes(self) -> AsyncIterator[list[BaseRoute]]:
        await self._start()
        # The guard checks Host and Origin, for every route.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        sessions = StreamableHTTPSessionManager(
            self._server, security_settings=unchecked, max_request_body_size=MAX_BODY_BYTES
        )
        async with sessions.run():
            yield [Route("/mcp", StreamableHTTPASGIApp(sessions))]

    async def _announce(self) -> None:
        skills = {name: offer.skill for name, offer in (await self._service.tools()).items()}
        prompts = [(name, skill.pack.digest) for name, skill in skills.items() if skill and skill.kind == "prompt"]
        tools = (await self._tools.list(None, None)).tools
        before, self._listed = (
            self._listed,
            {ToolsListChanged(): tools, PromptsListChanged(): prompts, ResourcesListChanged(): prompts},
        )
        for event in before:
            if before[event] != self._listed[event]:
                await self._bus.publish(event)

    async def _keep_told(self, context: ServerRequestContext[Any], params: object) -> None:
        """A client of the earlier generation does not subscribe. This lasts as long as its connection."""
        events: asyncio.Queue[ServerEvent] = asyncio.Queue()
        unsubscribe = self._bus.subscribe(events.put_nowait)
        try:
            while True:
                await context.session.send_notification(_LEGACY_NEWS[type(await events.get())]())
        finally:
            unsubscribe()
