"""The kind `prompt: prompt.md`, and the section `models`."""

from collections.abc import Mapping
from typing import Any

import skillpin


@skillpin.hookimpl
def skillpin_sections() -> dict[str, dict[str, Any]]:
    from skillpin_plugins.prompt.models import SECTION

    return {"models": SECTION}


@skillpin.hookimpl
def skillpin_kinds(settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    from skillpin_plugins.prompt.kind import PromptKind

    return [PromptKind(settings)]
