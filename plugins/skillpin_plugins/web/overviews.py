"""The pages that cover the whole project: the inbox, the skills, the figures, and their counts for the menu."""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from pydantic import BaseModel, Field

import skillpin
from skillpin_plugins.server.service import Service, without_tracebacks
from skillpin_plugins.stats.report import report
from skillpin_plugins.web import questions
from skillpin_plugins.web.cache import Cached
from skillpin_plugins.web.catalog import describe_fault, read_catalog
from skillpin_plugins.web.replies import Json
from skillpin_plugins.web.schedules import read_schedules

_BUCKETS_BY_AGE = {"1h": 30, "24h": 24, "7d": 28, "30d": 30}


class EmptyQuery(BaseModel):
    """A query with no parameters."""


class InboxQuery(BaseModel):
    """Where a page of the inbox starts."""

    offset: int = Field(0, ge=0)


class HealthQuery(BaseModel):
    """What the charts show. `of` is a flow's name or a pin; without it they are of all runs."""

    since: Literal["1h", "24h", "7d", "30d"] = "7d"
    of: str | None = None


class Overviews:
    """The handlers of those pages, whose results are cached. `reloads` has the latest first."""

    def __init__(
        self, service: Service, cards: questions.Cards, reloads: deque[skillpin.Event], *, has_token: Callable[[], bool]
    ) -> None:
        project = service.project
        self._project = project
        self._cards = cards
        self._reloads = reloads
        self._has_token = has_token
        self._last_reload: skillpin.Event | None = None
        self._questions = Cached(service, partial(questions.open_questions, project), seconds=0)
        self._schedules = Cached(service, partial(read_schedules, project), seconds=1)
        self._catalog = Cached(service, partial(read_catalog, project), seconds=3600)
        self._reports = {
            age: Cached(service, partial(report, project, age, buckets), seconds=2)
            for age, buckets in _BUCKETS_BY_AGE.items()
        }

    def invalidate_questions(self) -> None:
        """Have the open questions read again, because a run has changed."""
        self._questions.invalidate()

    async def summary(self, query: EmptyQuery) -> Json:
        """Return the counts for the page's menu."""
        self._invalidate_after_reload()
        figures = self._reports["7d"].peek() if self._project.settings.get("alerts") else None
        open_questions = await self._questions.get()
        catalog = await self._catalog.get()
        return {
            "project": self._project.root.name,
            "is_signed_in": self._has_token(),
            "questions": len(open_questions),
            "faults": sum(fault["severity"] == "error" for fault in catalog["faults"]),
            "breaches": len(figures["breaches"]) if figures else 0,
        }

    async def inbox(self, query: InboxQuery) -> Json:
        """Return a page of the open questions."""
        open_questions = await self._questions.get()
        page = open_questions[query.offset : query.offset + questions.PAGE_SIZE]
        cards = await asyncio.to_thread(lambda: [self._cards.describe(run, question) for run, question in page])
        return {"total": len(open_questions), "questions": cards}

    async def schedules(self, query: EmptyQuery) -> Json:
        """Return the schedules and the sleeping runs."""
        return await self._schedules.get()

    async def skills(self, query: EmptyQuery) -> Json:
        """Return the skills, the faults and the latest reloads."""
        self._invalidate_after_reload()
        catalog = await self._catalog.get()
        reloads = [self._describe_reload(event) for event in list(self._reloads)]
        return {
            "skills": catalog["skills"],
            "faults": without_tracebacks(catalog["faults"]),
            "reloads": without_tracebacks(reloads),
        }

    async def health(self, query: HealthQuery) -> Json:
        """Return the figures of each flow and skill. Only the chosen one, the `subject`, has its series."""
        self._invalidate_after_reload()
        figures = await self._reports[query.since].get()
        rows = [*figures["flows"], *figures["skills"]]
        chosen = next((row for row in rows if row["name"] == query.of), None)
        return {
            "until": figures["until"],
            "alerts": figures["alerts"],
            "breaches": figures["breaches"],
            "flows": [{**row, "series": None} for row in figures["flows"]],
            "skills": [{**row, "series": None} for row in figures["skills"]],
            "subject": chosen if query.of else figures["total"],
        }

    def _describe_reload(self, event: skillpin.Event) -> Json:
        root = f"{self._project.root}{os.sep}"
        return {
            "added": event.data["added"],
            "removed": event.data["removed"],
            "seconds": event.data["seconds"],
            "files": [path.removeprefix(root) for path in event.data["files"]],
            "held": [path.removeprefix(root) for path in event.data["held"]],
            "faults": [describe_fault(fault) for fault in event.data["faults"]],
            "at": datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds"),
        }

    def _invalidate_after_reload(self) -> None:
        latest = self._reloads[0] if self._reloads else None
        if latest is not self._last_reload:
            self._last_reload = latest
            self._catalog.invalidate()
