"""Events: `std/emit` publishes them, and `skillpin worker` starts the flows that wait for them."""

from collections.abc import Mapping
from typing import Any

import skillpin
from skillpin_plugins.events.kind import EmitKind
from skillpin_plugins.events.settings import SECTION


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    return {"events": SECTION}


@skillpin.hookimpl
def skillpin_kinds(settings: Mapping[str, Any], topics: skillpin.Topics) -> list[skillpin.Kind]:
    return [EmitKind(settings, topics)]
