"""The page that answers "may I move this pin?". Nothing here changes a flow or the lock."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import NamedTuple

from pydantic import BaseModel

from skillpin_plugins.server.access import current_user
from skillpin_plugins.server.service import RefusalError, Service
from skillpin_plugins.web.figures import Age, Figures
from skillpin_plugins.web.reloads import Reloads
from skillpin_plugins.web.replies import Json
from skillpin_plugins.web.upgrade_job import UpgradeJob

_PATIENCE = 2  # Seconds that a request waits for the first plan.
_PLAN_LIFETIME = 60  # An install of a library is no reload, and shows only after this.
_PLAN_TIMEOUT = 120
_REPLAY_TIMEOUT = 1800
_LOG = logging.getLogger("skillpin.serve")


class UpgradesQuery(BaseModel):
    """The period of the canaries' figures."""

    since: Age = "7d"


class PackRequest(BaseModel):
    """The pack whose replay is meant."""

    pack: str


class ReplayRequest(PackRequest):
    """A pack whose upgrade is to be tried on the runs of a period."""

    since: Age


class _Replay(NamedTuple):
    """A replay, its period, and who has asked for it."""

    job: UpgradeJob
    since: Age
    by: str | None


class Upgrades:
    """The plan, which is what `upgrade --dry-run` says, and the latest replay of each pack on this server."""

    def __init__(self, service: Service, reloads: Reloads, figures: Figures) -> None:
        self._service = service
        self._reloads = reloads
        self._figures = figures
        self._planning: UpgradeJob | None = None
        self._planned: UpgradeJob | None = None  # The last that has ended.
        self._planned_for = (0, 0)  # The numbers of reloads and of replays when planning began.
        self._plan_expires = 0.0
        self._replays: dict[str, _Replay] = {}
        self._replays_begun = 0

    async def show(self, query: UpgradesQuery) -> Json:
        """Return the plan or its `problem`, the replays and the canaries. The plan is None until it is known."""
        self._keep_plan_fresh()
        if self._planning and not self._planned:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._planning.ended.wait(), _PATIENCE)
        canaries = await self._figures.canaries(query.since)
        self._keep_plan_fresh()
        return {
            "plan": self._planned and self._planned.result,
            "problem": self._planned and self._planned.error,
            "is_planning": bool(self._planning),
            "replays": [_describe(pack, replay) for pack, replay in self._replays.items()],
            **canaries,
        }

    async def replay(self, request: ReplayRequest) -> Json:
        """Start a replay, unless one is under way."""
        self._service.refuse_if_draining()
        for pack, replay in self._replays.items():
            if not replay.job.ended.is_set():
                raise RefusalError("busy", f"The replay of {pack} is under way. Wait for it, or stop it.")
        name = current_user().name
        _LOG.info("%s replays the upgrade of %r.", name or "The web view", request.pack)
        job = UpgradeJob(self._service, timeout=_REPLAY_TIMEOUT, pack=request.pack, replay=request.since)
        self._replays[request.pack] = _Replay(job, request.since, name)
        self._replays_begun += 1
        return _describe(request.pack, self._replays[request.pack])

    async def stop_replay(self, request: PackRequest) -> Json:
        """Stop a replay."""
        replay = self._replays.get(request.pack)
        if not replay or replay.job.ended.is_set():
            raise RefusalError("bad-request", "It has ended, or it runs on another replica. If so, try again.")
        replay.job.stop()
        return _describe(request.pack, replay)

    def _keep_plan_fresh(self) -> None:
        """Take a plan that is ready, and begin another if the project may have changed since."""
        if self._planning and self._planning.ended.is_set():
            self._planned, self._planning = self._planning, None
        # A replay reads the project anew. It must not be taken for outdated only because the plan is.
        moment = self._reloads.count, self._replays_begun
        if not self._planning and (moment != self._planned_for or time.monotonic() >= self._plan_expires):
            self._planning = UpgradeJob(self._service, timeout=_PLAN_TIMEOUT)
            self._planned_for = moment
            self._plan_expires = time.monotonic() + _PLAN_LIFETIME


def _describe(pack: str, replay: _Replay) -> Json:
    job = replay.job
    return {
        "pack": pack,
        "since": replay.since,
        "by": replay.by,
        "started_at": job.started_at,
        "is_running": not job.ended.is_set(),
        "progress": job.progress,
        "result": job.result,
        "error": job.error,
    }
