"""The engine as a project sees it. The SDK is imported when it is first needed."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skillpin

if TYPE_CHECKING:
    from skillpin_plugins.temporal.cluster import Cluster

Json = dict[str, Any]


class TemporalEngine(skillpin.Engine):
    def __init__(self, root: Path, settings: Mapping[str, Any]) -> None:
        self._root = root
        self._settings = settings

    @cached_property
    def _cluster(self) -> "Cluster":
        from skillpin_plugins.temporal.cluster import Cluster

        return Cluster(self._root, self._settings)

    async def start(self, run_id: str, bundle: Json, is_new: bool) -> bool:
        return await self._cluster.start(run_id, bundle, is_new)

    async def tell(self, run_id: str, message: Json) -> bool:
        return await self._cluster.tell(run_id, message)

    async def read(self, run_id: str, cursor: str | None, wait: bool) -> tuple[str, Json | None]:
        return await self._cluster.read(run_id, cursor, wait)

    async def recent(self, limit: int) -> list[tuple[str, float | None]]:
        return await self._cluster.recent(limit)
