"""skillpin as an A2A agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.routing import BaseRoute

from skillpin_plugins.serving.service import Service


@asynccontextmanager
async def routes(service: Service, needs_token: bool) -> AsyncIterator[list[BaseRoute]]:
    yield []
