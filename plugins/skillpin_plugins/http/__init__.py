"""The kind `http: {service: name, method: GET, path: "/batch/{id}"}`, and the command `import openapi`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.remote.settings import section

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    """Add the section `http`, which names the services that skills may call."""
    return {"http": section("HTTP services by name, each with a `url`.")}


@skillpin.hookimpl
def skillpin_kinds(settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    """Add the kind `http`."""
    from skillpin_plugins.http.kind import HttpKind

    return [HttpKind(settings)]


@skillpin.hookimpl(optionalhook=True)
def skillpin_import_commands(app: typer.Typer) -> None:
    """Add the command `import openapi`."""
    from skillpin_plugins.http.openapi import commands

    app.command("openapi")(commands.import_openapi)
