"""Loads SKILL.md folders as packs, and exports skills as SKILL.md folders."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    """Add the key `agent_skills` to skillpin.yaml."""
    return {
        "agent_skills": {
            "type": ["object", "null"],
            "description": "Folders of SKILL.md skills, each under the name of the pack that it becomes.",
            "propertyNames": {"pattern": "^[a-z0-9_][a-z0-9_-]*$"},
            "patternProperties": {"^x-": {}},
            "additionalProperties": {"type": "string", "description": "A folder, by a path from skillpin.yaml."},
        }
    }


@skillpin.hookimpl
def skillpin_packs(root: Path, settings: Mapping[str, Any]) -> Iterator[skillpin.PackSource]:
    """Yield a pack for each folder under `agent_skills`."""
    for name, path in (settings.get("agent_skills") or {}).items():
        if not name.startswith("x-"):
            from skillpin_plugins.agent_skills.packing import build_pack

            folder = Path(os.path.realpath(root / os.path.expanduser(path)))
            yield skillpin.PackSource(name, folder, build=partial(build_pack, name, folder))


@skillpin.hookimpl(trylast=True)  # So that the help lists `export` after `serve` and `worker`.
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "export"):
        from skillpin_plugins.agent_skills import commands

        app.command(rich_help_panel="Connect")(commands.export)
