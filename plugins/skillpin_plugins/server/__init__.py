"""The command `serve`, and what all its protocols share: the exposed tools, calling them, and the guard.

The protocols themselves are other plugins, which implement the hooks in `hooks.py`. The names in `__all__` are public,
for plugins that add routes. Each is imported on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer
    from starlette.routing import BaseRoute

    from skillpin_plugins.server.api import Server
    from skillpin_plugins.server.exposed import ExposedTool
    from skillpin_plugins.server.service import RefusalError

__all__ = ["ExposedTool", "RefusalError", "Server"]
_MODULES = {"ExposedTool": "exposed", "RefusalError": "service", "Server": "api"}


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add the command `serve`."""
    if wants(app, "serve"):
        from skillpin_plugins.server import commands

        app.command(rich_help_panel="Connect")(commands.serve)


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    """Add the section `access`."""
    from skillpin_plugins.server.settings import SECTION

    return {"access": SECTION}


@skillpin.hookimpl
def skillpin_hookspecs() -> list[object]:
    """Add the hooks `skillpin_routes` and `skillpin_stdio`."""
    from skillpin_plugins.server import hooks

    return [hooks]


@skillpin.hookimpl(optionalhook=True)
def skillpin_routes(server: Server) -> list[BaseRoute]:
    """Serve uploads and downloads under /files, and the metadata that names the identity provider."""
    from skillpin_plugins.server import resource_metadata
    from skillpin_plugins.server.routing import allow_anyone
    from skillpin_plugins.server.transfers import Transfers

    assert server.accounts
    return [*Transfers(server.service).routes(), *map(allow_anyone, resource_metadata.routes(server.accounts))]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
