"""MCP, in both directions. This module adds the kind `mcp: {server: name, tool: name}`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import skillpin
from skillpin_plugins.sdk.remote.settings import section, text, texts


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    words = "The program and its arguments, such as [mcp-server-time, --local-timezone, UTC]."
    servers = section(
        "MCP servers by name, each with a `command` or a `url`.",
        (),
        command={
            "type": ["array", "string"],
            "items": {"type": ["string", "number"], "description": words},
            "minItems": 1,
            "pattern": r"\S",
            "description": words,
        },
        env=texts("Environment variables for the command. Take a secret from yours, as ${{ env.NAME }}."),
        cwd=text("The command's folder, by a path from skillpin.yaml."),
        transport={
            "enum": ["http", "sse"],
            "description": "How `url` is spoken to. sse if it ends in /sse, or else http.",
        },
    )
    return {"mcp": servers}


@skillpin.hookimpl
def skillpin_kinds(root: Path, settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    from skillpin_plugins.mcp.kind import McpKind

    return [McpKind(root, settings)]
