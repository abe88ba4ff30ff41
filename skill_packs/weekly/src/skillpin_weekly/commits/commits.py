"""Finds the commits of a week."""

import os
from datetime import datetime, timedelta
from typing import TypedDict

from skillpin import Context

from ..shapes import Change, Commit, Week
from ..words import NO_OLDER
from .log import Log

_OLDER = 200
_BATCH = 25
_LONGEST_SUBJECT = 200


class Listed(TypedDict):
    commits: list[Commit]
    batches: list[list[Change]]
    notes: list[str]


async def commits(ctx: Context, repo: str, week: Week) -> Listed:
    """The log up to the week's end, less the log up to its start.

    The server's `start_timestamp` is git's --since, which stops at the first older commit: one wrong clock would hide
    all that came before it. Nor can the log's own dates decide, since they are the author's and not the committer's.
    """
    path = os.path.abspath(os.path.expanduser(repo))
    before = (datetime.fromisoformat(week["start"]) - timedelta(seconds=1)).isoformat()
    most = 2 * _OLDER
    while True:
        seen = await Log(ctx, path, week["end"]).read(most)
        older = {commit["hash"] for commit in await Log(ctx, path, before).read(most)}
        found = [commit for commit in reversed(seen) if commit["hash"] not in older]
        if most - len(found) >= _OLDER:
            break
        most *= 4
    changes: list[Change] = [
        {"id": number, "subject": commit["subject"][:_LONGEST_SUBJECT]} for number, commit in enumerate(found, 1)
    ]
    batches = [changes[start : start + _BATCH] for start in range(0, len(changes), _BATCH)]
    return {"commits": found, "batches": batches, "notes": [] if older else [NO_OLDER]}
