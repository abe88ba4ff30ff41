"""The pages that cover the whole project: the inbox, the skills, the schedules, and the counts for the menu."""

import asyncio
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel, Field

from skillpin_plugins.server.service import Service, without_tracebacks
from skillpin_plugins.web import catalog, questions
from skillpin_plugins.web.cache import Cached
from skillpin_plugins.web.figures import Figures
from skillpin_plugins.web.import_faults import ImportFaults
from skillpin_plugins.web.reloads import Reloads
from skillpin_plugins.web.replies import Json
from skillpin_plugins.web.schedules import read_schedules


class EmptyQuery(BaseModel):
    """A query with no parameters."""


class InboxQuery(BaseModel):
    """Where a page of the inbox starts."""

    offset: int = Field(0, ge=0)


class SkillsQuery(BaseModel):
    """The words to search for, the skill to show, and the ids of two of its versions to compare."""

    q: str = ""
    skill: str | None = None
    old: str | None = None
    new: str | None = None


class Overviews:
    """The handlers of those pages, whose results are cached."""

    def __init__(
        self,
        service: Service,
        cards: questions.Cards,
        reloads: Reloads,
        figures: Figures,
        *,
        has_token: Callable[[], bool],
    ) -> None:
        project = service.project
        self._project = project
        self._cards = cards
        self._reloads = reloads
        self._figures = figures
        self._has_token = has_token
        self._reloads_seen = 0
        self._questions = Cached(service, partial(questions.open_questions, project), seconds=0)
        self._schedules = Cached(service, partial(read_schedules, project), seconds=1)
        self._catalog = Cached(service, partial(catalog.read_catalog, project), seconds=3600)
        self._import_faults = ImportFaults(service)

    def invalidate_questions(self) -> None:
        """Have the open questions read again, because a run has changed."""
        self._questions.invalidate()

    async def summary(self, query: EmptyQuery) -> Json:
        """Return the counts for the page's menu."""
        self._invalidate_after_reload()
        breaches = self._figures.count_breaches()
        faults, _ = await self._faults()
        open_questions = await self._questions.get()
        return {
            "project": self._project.root.name,
            "is_signed_in": self._has_token(),
            "questions": len(open_questions),
            "faults": sum(fault["severity"] == "error" for fault in faults),
            "breaches": breaches,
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

    async def skills(self, query: SkillsQuery) -> Json:
        """Return the skills that are found, all about the chosen one, the faults and the latest changes."""
        self._invalidate_after_reload()
        changes = list(self._reloads.changes)
        faults, is_checked = await self._faults()
        known = await self._catalog.get()
        found = catalog.search(known, query.q)
        name = query.skill or min(found, key=lambda name: name.startswith("std/"), default="")
        versions = known.skills.get(name, [])
        comparison = None
        if len(versions) > 1:
            old, new = query.old or versions[1]["id"], query.new or versions[0]["id"]
            comparison = await asyncio.to_thread(catalog.compare, self._project, name, old, new)
        return {
            "total": len(known.skills),
            "found": [{"name": each, "pins": [version["pin"] for version in known.skills[each]]} for each in found],
            "chosen": {"name": name, "versions": versions, "comparison": comparison},
            "faults": without_tracebacks(faults),
            "is_checked": is_checked,
            "changes": without_tracebacks(changes),
        }

    async def _faults(self) -> tuple[list[Json], bool]:
        """Return the project's faults, and whether those that show only on import are among them yet."""
        known = await self._catalog.get()  # It comes first, since it may have to wait for a pack that is imported.
        on_import = await self._import_faults.get()
        faults = dict.fromkeys([*known.faults, *(on_import or ())])
        return [catalog.describe_fault(fault) for fault in faults], on_import is not None

    def _invalidate_after_reload(self) -> None:
        if self._reloads.count != self._reloads_seen:
            self._reloads_seen = self._reloads.count
            self._catalog.invalidate()
            self._import_faults.invalidate()
