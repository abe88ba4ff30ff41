"""The kind `http: {service: name, method: GET, path: "/batch/{id}"}`."""

from collections.abc import Mapping
from typing import Any

import skillpin
from skillpin_plugins.sdk.remote.settings import section


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    """Add the section `http`, which names the services that skills may call."""
    return {"http": section("HTTP services by name, each with a `url`.")}


@skillpin.hookimpl
def skillpin_kinds(settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    """Add the kind `http`."""
    from skillpin_plugins.http.kind import HttpKind

    return [HttpKind(settings)]
