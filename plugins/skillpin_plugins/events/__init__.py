"""Events: `std/emit` publishes them, and `skillpin worker` starts the flows that wait for them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer

    from skillpin_plugins.sdk.draining import Drain


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    """Add the section `events`."""
    from skillpin_plugins.events.settings import SECTION

    return {"events": SECTION}


@skillpin.hookimpl
def skillpin_kinds(settings: Mapping[str, Any], topics: skillpin.Topics) -> list[skillpin.Kind]:
    """Add the kind of `std/emit`."""
    from skillpin_plugins.events.kind import EmitKind

    return [EmitKind(settings, topics)]


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add the command `events`."""
    if wants(app, "events"):
        from skillpin_plugins.events import commands

        app.command(rich_help_panel="Run")(commands.events)


@skillpin.hookimpl(optionalhook=True)
def skillpin_worker_tasks(drain: Drain) -> list[object]:
    """Have the worker start the flows that wait for events."""
    from skillpin_plugins.events.consumer import consume

    return [partial(consume, drain=drain)]
