"""What covers the whole project: the inbox, the skills, the figures, and their counts for the page's menu."""

import os
from collections import deque
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

import skillpin
from skillpin_plugins.server.service import Service, without_tracebacks
from skillpin_plugins.stats.report import report
from skillpin_plugins.web import questions
from skillpin_plugins.web.cache import Kept
from skillpin_plugins.web.catalog import catalogue, fault_of

Json = dict[str, Any]

_BUCKETS = {"1h": 30, "24h": 24, "7d": 28, "30d": 30}


class Nothing(BaseModel):
    pass


class Page(BaseModel):
    offset: int = Field(0, ge=0)


class Subject(BaseModel):
    """`of` is a flow's name or a pin. Without it the charts are of all runs."""

    since: Literal["1h", "24h", "7d", "30d"] = "7d"
    of: str | None = None


class Overviews:
    """`reloads` has the latest first."""

    def __init__(self, service: Service, reloads: deque[skillpin.Event], has_token: bool) -> None:
        self._project = project = service.project
        self._reloads = reloads
        self._has_token = has_token
        self._last_reload: skillpin.Event | None = None
        self._questions = Kept(service, partial(questions.open_questions, project), 0)
        self._catalogue = Kept(service, partial(catalogue, project), 3600)
        self._reports = {age: Kept(service, partial(report, project, age, n), 2) for age, n in _BUCKETS.items()}

    def forget_questions(self) -> None:
        self._questions.forget()

    async def summary(self, asked: Nothing) -> Json:
        self._notice_reloads()
        figures = self._reports["7d"].at_hand() if self._project.settings.get("alerts") else None
        return {
            "project": self._project.root.name,
            "is_signed_in": self._has_token,
            "questions": len(await self._questions.get()),
            "faults": sum(fault["severity"] == "error" for fault in (await self._catalogue.get())["faults"]),
            "breaches": len(figures["breaches"]) if figures else 0,
        }

    async def inbox(self, asked: Page) -> Json:
        every = await self._questions.get()
        page = every[asked.offset : asked.offset + questions.PAGE]
        return {"total": len(every), "questions": [questions.described(*each) for each in page]}

    async def skills(self, asked: Nothing) -> Json:
        self._notice_reloads()
        found = await self._catalogue.get()
        reloads = [
            {
                **{key: event.data[key] for key in ("added", "removed", "seconds")},
                **{key: [self._short(name) for name in event.data[key]] for key in ("files", "held")},
                "faults": [fault_of(fault) for fault in event.data["faults"]],
                "at": datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds"),
            }
            for event in list(self._reloads)
        ]
        return {
            "skills": found["skills"],
            "faults": without_tracebacks(found["faults"]),
            "reloads": without_tracebacks(reloads),
        }

    async def health(self, asked: Subject) -> Json:
        self._notice_reloads()
        figures = await self._reports[asked.since].get()
        named = (each for each in (*figures["flows"], *figures["skills"]) if each["name"] == asked.of)
        return {
            **{key: figures[key] for key in ("until", "alerts", "breaches")},
            **{key: [{**each, "series": None} for each in figures[key]] for key in ("flows", "skills")},
            "subject": next(named, None) if asked.of else figures["total"],
        }

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self._project.root}{os.sep}")

    def _notice_reloads(self) -> None:
        if self._reloads and (latest := self._reloads[0]) is not self._last_reload:
            self._last_reload = latest
            self._catalogue.forget()
