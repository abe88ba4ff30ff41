"""The MCP server: its handlers, its transports, and telling clients of a reload."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from starlette.routing import BaseRoute

from skillpin_plugins.serving.service import Service


class McpServer:
    @classmethod
    async def start(cls, service: Service, catalog: bool) -> Self:
        return cls()

    async def serve_stdio(self, reading: int, writing: int) -> None:
        raise NotImplementedError

    @asynccontextmanager
    async def routes(self) -> AsyncIterator[list[BaseRoute]]:
        yield []
