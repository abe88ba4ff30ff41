"""The engine `memory`, which hosts the drivers and makes the attempts in this process. It is for tests.

A run takes the same way as on a real engine: through JSON, a driver and a worker. Nothing outlasts the project.
"""

from collections.abc import Mapping
from typing import Any

import skillpin


@skillpin.hookimpl
def skillpin_sections() -> dict[str, dict[str, Any]]:
    """Add `memory` under `engine`."""
    from skillpin_plugins.sdk.remote.settings import mapping

    checkpoint_after = {
        "type": "integer",
        "minimum": 1,
        "description": "Continue a run in a new driver after so many attempts, as an engine does with a long run.",
    }
    memory = mapping("An engine in this process, for tests. Write {}.", checkpoint_after=checkpoint_after)
    return {"engine": mapping("Where runs go. By default they stay in this process.", memory=memory)}


@skillpin.hookimpl
def skillpin_engine(settings: Mapping[str, Any]) -> "skillpin.Engine | None":
    """Offer the engine, if the settings name it."""
    options = settings.get("engine", {}).get("memory")
    if options is None:
        return None
    from skillpin_plugins.memory_engine.engine import MemoryEngine

    return MemoryEngine(checkpoint_after=options.get("checkpoint_after"))


@skillpin.hookimpl
def skillpin_project_opened(project: "skillpin.Project") -> None:
    """Make the project its own engine's worker."""
    if project.engine:
        from skillpin_plugins.memory_engine.engine import MemoryEngine

        if isinstance(project.engine, MemoryEngine):
            project.engine.open(project)


@skillpin.hookimpl
def skillpin_project_closing(project: "skillpin.Project") -> None:
    """Stop the engine, with any run that it still has."""
    if project.engine:
        from skillpin_plugins.memory_engine.engine import MemoryEngine

        if isinstance(project.engine, MemoryEngine):
            project.engine.close()
