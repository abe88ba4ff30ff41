"""Finds the faults that show only when a pack is imported. A reload reports those of an edit, but a start does not."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import skillpin
from skillpin_plugins.server.service import Service

_PATIENCE = 1  # Seconds that a request waits for imports that have just begun.


class ImportFaults:
    """Imports the working packs and what the flows use, as their first call would.

    An import may never end. So it has a thread of its own, only one at a time, and no page waits for it.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._task: asyncio.Task[list[skillpin.Fault]] | None = None
        self._is_current = False

    def invalidate(self) -> None:
        """Have them found again, because the project has changed."""
        self._is_current = False

    async def get(self) -> list[skillpin.Fault] | None:
        """Return the faults, or None while they are not known."""
        if not self._task or (self._task.done() and not self._is_current):
            self._is_current = True
            self._task = self._service.spawn(asyncio.to_thread(lambda: list(_find(self._service.project))))
            await asyncio.wait([self._task], timeout=_PATIENCE)
        return self._task.result() if self._task.done() and self._is_current else None


def _find(project: skillpin.Project) -> Iterator[skillpin.Fault]:
    working = [str(skill.pin) for skill in project.skills() if skill.pack.source.origin == "working"]
    if project.is_locked:  # Only what the flows reach is locked, and nothing else can run.
        working = []
    targets: list[str | Path] = [*working, *project.flows()]
    for target in targets:
        try:
            yield from project.flow(target).faults
        except skillpin.CheckError as error:
            yield from error.faults
