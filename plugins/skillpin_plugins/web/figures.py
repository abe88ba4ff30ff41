"""The figures of `skillpin stats` for the pages. Each comes with its text, `shown`, as that command prints it."""

from functools import partial
from typing import Literal

from pydantic import BaseModel

from skillpin_plugins.server.service import Service
from skillpin_plugins.stats.report import report
from skillpin_plugins.stats.tables import Row, columns_of, format_figures, listed_digests
from skillpin_plugins.web.cache import Cached
from skillpin_plugins.web.replies import Json

Age = Literal["1h", "24h", "7d", "30d"]

_BUCKETS_BY_AGE = {"1h": 30, "24h": 24, "7d": 28, "30d": 30}


class HealthQuery(BaseModel):
    """What the charts show. `of` is a flow's name or a pin; without it they are of all runs."""

    since: Age = "7d"
    of: str | None = None


class Figures:
    """The cached reports of a project, one for each period."""

    def __init__(self, service: Service) -> None:
        self._project = service.project
        self._reports = {
            age: Cached(service, partial(report, service.project, age, buckets), seconds=2)
            for age, buckets in _BUCKETS_BY_AGE.items()
        }

    def count_breaches(self) -> int:
        """Return how many alerts the last report of 7 days had, without waiting for a new one."""
        figures = self._reports["7d"].peek() if self._project.settings.get("alerts") else None
        return len(figures["breaches"]) if figures else 0

    async def health(self, query: HealthQuery) -> Json:
        """Return the figures of each flow and skill. Only the chosen one, the `subject`, has its series."""
        figures = await self._reports[query.since].get()
        subject = figures["total"]
        if query.of:
            subject = next((row for row in (*figures["flows"], *figures["skills"]) if row["name"] == query.of), None)
        return {
            "alerts": figures["alerts"],
            "breaches": figures["breaches"],
            "columns": columns_of(figures),
            "flows": [_with_texts(row) for row in figures["flows"]],
            "skills": [
                {**_with_texts(row), "digests": [_with_texts(code) for code in listed_digests(row)]}
                for row in figures["skills"]
            ],
            "halted": [canary for canary in map(_describe_canary, figures["canaries"]) if canary["halted"]],
            "subject": subject
            and {**_with_texts(subject), "series": [_with_texts(part) for part in subject["series"]]},
        }

    async def canaries(self, since: Age) -> Json:
        """Return each canary with its two arms, and the `columns` for those."""
        figures = await self._reports[since].get()
        return {"columns": columns_of(figures), "canaries": [_describe_canary(each) for each in figures["canaries"]]}


def _with_texts(figures: Row) -> Json:
    return {**figures, "series": None, "shown": format_figures(figures)}


def _describe_canary(canary: Json) -> Json:
    return {**canary, "stable": _with_texts(canary["stable"]), "canary": _with_texts(canary["canary"])}
