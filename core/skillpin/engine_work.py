"""The methods of `Project` that an engine's worker calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from skillpin.engines.engine import OnProgress, SendToDriver
from skillpin.records import Event
from skillpin.upkeep import Upkeep

if TYPE_CHECKING:
    from skillpin.engines.messages import AttemptRequest


class EngineWork(Upkeep):
    """The part of `Project` that makes the attempts of an engine's runs, and observes their drivers."""

    async def attempt(
        self, request: dict[str, Any], report: SendToDriver, *, on_progress: OnProgress | None = None
    ) -> dict[str, Any]:
        """Make the attempt that a `WorkflowDriver` asks for, and return the reply. It is for an engine's worker.

        `await report(message)` must durably reach that driver's `signal`. `on_progress` is given the skill's latest
        reports, on any thread, for `Engine.read` to pass on.
        """
        from skillpin.engines import worker

        self._engine_digests.update(request["snapshots"])
        with self._leased() as lease:
            return dict(await worker.attempt(lease, self._runner, cast("AttemptRequest", request), report, on_progress))

    def driver_observer(self) -> Callable[[Event], object]:
        """Return the `observe` for each `WorkflowDriver` of this process. It is for an engine's worker.

        From then on, the project's observers see the runs that it drives, and no longer those that it waits for.
        """
        self._runner.observers.is_worker = True
        return self._runner.observers.emit
