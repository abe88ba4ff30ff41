"""A2A, in both directions: the kind `a2a`, `import a2a`, and the agent of `serve --http`."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.remote.settings import SHARED, Json, section

if TYPE_CHECKING:
    import typer
    from starlette.routing import BaseRoute

    from skillpin_plugins.server import Server


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Json]:
    """Add the section `a2a`, which names the agents that skills may call."""
    about = "Other places from which the agent's files may be fetched, such as [https://files.example.org]."
    origins = {"type": "array", "items": SHARED["url"], "description": about}
    return {"a2a": section("A2A agents by name, for `a2a:` skills.", file_origins=origins)}


@skillpin.hookimpl
def skillpin_kinds(root: Path, settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    """Add the kind `a2a`."""
    from skillpin_plugins.a2a.kind import A2aKind

    return [A2aKind(root, settings)]


@skillpin.hookimpl(optionalhook=True)
def skillpin_routes(server: Server) -> list[BaseRoute]:
    """Serve the agent card and /a2a. Without the extra, the card's address says how to install it."""
    from skillpin_plugins.server.routing import allow

    if not find_spec("a2a"):
        from starlette.routing import Route

        from skillpin_plugins.server.guard import error_response

        refusal = error_response(501, "missing-extra", "A2A needs an extra: pip install 'skillpin[a2a]'")
        return [allow(Route("/.well-known/agent-card.json", refusal), "caller", "viewer")]
    from skillpin_plugins.a2a.server import routes

    return [allow(route, "caller", "viewer") for route in routes(server)]


@skillpin.hookimpl(optionalhook=True)
def skillpin_import_commands(app: typer.Typer) -> None:
    """Add the command `import a2a`."""
    from skillpin_plugins.a2a import commands

    app.command("a2a")(commands.import_a2a)
