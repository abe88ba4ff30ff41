"""A2A, in both directions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import skillpin
from skillpin_plugins.a2a.kind import A2aKind
from skillpin_plugins.sdk.remote.settings import Json, section


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Json]:
    return {"a2a": section("A2A agents by name, for `a2a:` skills.")}


@skillpin.hookimpl
def skillpin_kinds(root: Path, settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    return [A2aKind(root, settings)]
