"""The hooks that the `server` plugin adds.

Mark an implementation with `@skillpin.hookimpl(optionalhook=True)`, so that the rest of its plugin still loads when
`server` is switched off.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Iterable
    from contextlib import AbstractAsyncContextManager

    from starlette.routing import BaseRoute

    from skillpin_plugins.server.api import Server


@skillpin.hookspec
def skillpin_routes(server: Server) -> Iterable[BaseRoute] | AbstractAsyncContextManager[Iterable[BaseRoute]] | None:
    """Return Starlette routes for `serve --http`, or an async context manager that gives them.

    Called once, on the server's event loop. A context manager is entered before the first request, and left after the
    last. Every route stands behind the guard. A path belongs to the first plugin that has it, and built-ins come first.
    """
    raise NotImplementedError


@skillpin.hookspec
def skillpin_stdio(server: Server) -> Callable[[int, int], Awaitable[None]] | None:
    """Return an async function that serves on the descriptors of stdin and stdout, until stdin ends.

    Called once by `serve` without `--http`. The first answer is used. This hook is not part of the public API.
    """
    raise NotImplementedError
