"""The kind `prompt: prompt.md`, the section `models`, and the commands `feedback` and `improve`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_sections() -> dict[str, dict[str, Any]]:
    """Add the section `models` to skillpin.yaml."""
    from skillpin_plugins.prompt.models import SECTION

    return {"models": SECTION}


@skillpin.hookimpl
def skillpin_kinds(settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    """Add the kind `prompt`."""
    from skillpin_plugins.prompt.kind import PromptKind

    return [PromptKind(settings)]


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "feedback", "improve"):
        from skillpin_plugins.prompt import commands

        app.command(rich_help_panel="Improve")(commands.feedback)
        app.command(rich_help_panel="Improve")(commands.improve)
