"""The list of runs."""

from pydantic import BaseModel

import skillpin
from skillpin_plugins.web.replies import Json
from skillpin_plugins.web.summaries import summarize_run

PAGE_SIZE = 50


class RunsQuery(BaseModel):
    """The filters of the list of runs, as `Project.runs` takes them."""

    flow: str | None = None
    status: str | None = None
    since: str | None = None
    before: str | None = None
    skill: str | None = None
    error: str | None = None
    had: str | None = None


def list_runs(project: skillpin.Project, query: RunsQuery) -> Json:
    """Return a page of runs, whether there are more, and the names by which they can be filtered."""
    runs = project.runs(PAGE_SIZE + 1, **query.model_dump())
    return {
        "runs": [summarize_run(run) for run in runs[:PAGE_SIZE]],
        "more": len(runs) > PAGE_SIZE,
        "names": project.run_names(),
    }
