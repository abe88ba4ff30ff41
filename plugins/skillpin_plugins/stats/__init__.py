"""Reports figures on flows and skill versions: from the journal with `stats`, and live at /metrics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer
    from starlette.routing import BaseRoute

    from skillpin_plugins.server import Server


@skillpin.hookimpl
def skillpin_sections() -> dict[str, dict[str, Any]]:
    """Add the keys `alerts` and `scores` to skillpin.yaml."""
    from skillpin_plugins.stats import alerts, scores_section

    return {"alerts": alerts.SECTION, "scores": scores_section.SECTION}


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "stats"):
        from skillpin_plugins.stats import commands

        app.command(rich_help_panel="Look")(commands.stats)


@skillpin.hookimpl(optionalhook=True)
def skillpin_routes(server: Server) -> list[BaseRoute]:
    """Serve the figures of this server's runs at /metrics."""
    from starlette.routing import Route

    from skillpin_plugins.stats.metrics import Metrics

    metrics = Metrics()
    server.observers.append(metrics.observe)
    return [server.allow(Route("/metrics", metrics.respond), "viewer")]
