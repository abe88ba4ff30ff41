"""Finds the tasks of a week among a repository's GitHub issues."""

from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict

from skillpin import Context, SkillError

from ..shapes import Task, Tasks, Week

_PAGE_SIZE = 100
_MOST_PAGES = 50
_DROPPED = ("not_planned", "duplicate")
_CAUSES = {
    "http-401": "it refused the token",
    "http-403": "the token may not read it, or the rate limit is used up",
    "http-404": "there is no such repository, or it is private and the token may not read it",
    "http-410": "its issues are switched off",
}


class Listed(TypedDict):
    tasks: Tasks


async def tasks(ctx: Context, tracker: str, week: Week) -> Listed:
    start = datetime.fromisoformat(week["start"])
    end = datetime.fromisoformat(week["end"])
    found = Tasks(opened=[], done=[], dropped=[])
    for issue in await _changed_issues(ctx, tracker, start, end):
        if issue.get("pull_request") is not None:
            continue
        task = Task(number=issue["number"], title=issue["title"])
        if start <= datetime.fromisoformat(issue["created_at"]) <= end:
            found["opened"].append(task)
        if issue["closed_at"] and start <= datetime.fromisoformat(issue["closed_at"]) <= end:
            found["dropped" if issue.get("state_reason") in _DROPPED else "done"].append(task)
    return {"tasks": found}


async def _changed_issues(ctx: Context, tracker: str, start: datetime, end: datetime) -> list[dict[str, Any]]:
    """Read the issues that have changed since `start`, as far as the first that was opened after `end`.

    In the order of their opening, an edit between two pages can repeat an issue, but cannot hide one.
    """
    owner, _, repo = tracker.partition("/")
    since = f"{start.astimezone(UTC) - timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}"
    query = {"owner": owner, "repo": repo, "state": "all", "since": since, "sort": "created", "direction": "asc"}
    issues: dict[int, dict[str, Any]] = {}
    for page in range(1, _MOST_PAGES + 1):
        reply = await _list_issues(ctx, tracker, {**query, "per_page": _PAGE_SIZE, "page": page})
        issues.update((issue["number"], issue) for issue in reply["result"])
        has_more = 'rel="next"' in reply.get("link_header", "")
        is_past_end = any(datetime.fromisoformat(issue["created_at"]) > end for issue in reply["result"])
        if is_past_end or not has_more:
            return list(issues.values())
    message = f"over {_MOST_PAGES * _PAGE_SIZE:,} issues of {tracker} have changed since then. Choose a later week."
    raise SkillError(message, "TOO_MANY_TASKS", retry=False)


async def _list_issues(ctx: Context, tracker: str, inputs: dict[str, Any]) -> dict[str, Any]:
    try:
        return await ctx.call("weekly/list_issues@1.0.0", inputs)
    except SkillError as error:
        if error.code not in _CAUSES:
            raise
        message = f"GitHub does not list {tracker}: {_CAUSES[error.code]}. Check `tracker` and `http.github`."
        raise SkillError(message, "BAD_TRACKER", retry=False) from None
