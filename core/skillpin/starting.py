"""Starts a project's new runs where they belong: on its engine, or in this process."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from skillpin.backends import NO_JOURNAL
from skillpin.errors import CheckError
from skillpin.execution.runner import NewRun, Runner
from skillpin.faults import Fault
from skillpin.records import Run
from skillpin.workspace.providing import refuse_lending_to_engine

if TYPE_CHECKING:
    from skillpin.engines.client import EngineClient


class Starter:
    """Starts the runs that have been prepared. `client` is None if the project has no engine."""

    def __init__(self, runner: Runner, client: EngineClient | None, *, has_durable_journal: bool) -> None:
        self._runner = runner
        self._client = client
        self._has_durable_journal = has_durable_journal
        self._has_logged_no_journal = False

    async def start(self, new: NewRun, *, detach: bool) -> Run:
        """Start a run on the engine, if there is one, and otherwise here."""
        if self._client:
            refuse_lending_to_engine(new.flow.plan.bound)
            return await self._client.start(new, detach=detach)
        if detach:
            hint = "Set `engine` in skillpin.yaml, or leave out --detach."
            raise CheckError(Fault("no-engine", "only an engine can go on with a run after this process ends", hint))
        if not self._has_durable_journal:
            self._warn_of_no_journal(new)
        return await self._runner.start(new)

    def _warn_of_no_journal(self, new: NewRun) -> None:
        """Add the warning to each run. Log it too before the first, while no step has had an effect yet."""
        new.warnings.append({"step": None, "code": NO_JOURNAL.code, "message": NO_JOURNAL.message})
        if not self._has_logged_no_journal:
            self._has_logged_no_journal = True
            logging.getLogger("skillpin.journal").warning("%s", NO_JOURNAL)
