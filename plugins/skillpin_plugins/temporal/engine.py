"""The engine as a project sees it. Temporal's SDK is slow to import, so it is imported when it is first needed."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import skillpin

if TYPE_CHECKING:
    from skillpin_plugins.temporal.cluster import Cluster

Json = dict[str, Any]


class TemporalEngine(skillpin.Engine):
    """Passes each call to a `Cluster`, which is created on first use."""

    reports_on_workers = True
    project: skillpin.Project  # It is set as soon as that has opened.

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings

    @cached_property
    def _cluster(self) -> "Cluster":
        from skillpin_plugins.temporal.cluster import Cluster

        return Cluster(self.project, self._settings)

    @property
    def identity(self) -> str:
        """The namespace and the task queue. Machines may know the server by different addresses."""
        return f"temporal {self._settings.get('namespace', 'default')} {self._settings.get('task_queue', 'skillpin')}"

    async def start(self, run_id: str, bundle: Json, is_new: bool) -> bool:
        """Start the run's workflow."""
        return await self._cluster.start(run_id, bundle, is_new)

    async def signal(self, run_id: str, message: Json) -> bool:
        """Signal the run's workflow."""
        return await self._cluster.signal(run_id, message)

    async def read(self, run_id: str, cursor: str | None, wait: bool) -> tuple[str, Json | None]:
        """Return how the run's workflow stands, and its bundle."""
        return await self._cluster.read(run_id, cursor, wait)

    async def recent(self, limit: int) -> list[tuple[str, float | None]]:
        """List the task queue's latest workflows."""
        return await self._cluster.recent(limit)

    async def keeps(self, owner: str) -> bool:
        """Return whether Temporal still has the workflow with this id."""
        return await self._cluster.keeps(owner)
