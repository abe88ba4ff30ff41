"""Takes a run through its flow until it ends or pauses.

That may take several passes of the scheduler. A cancel starts another, in which only `always` steps run, and so does
an answer or an alarm that comes just as the run is about to pause.
"""

from collections.abc import Callable
from contextlib import suppress

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.deadlines import Deadline
from skillpin.execution.ports import Frame, Ports
from skillpin.execution.recorder import RunRecorder
from skillpin.execution.scheduler import Scheduler
from skillpin.flows.plan import Plan
from skillpin.journal.interface import JournalError
from skillpin.records import Json, error_record
from skillpin.state import Error, Interruption, RunState, RunWarning

CANCELLED: Error = {"code": "cancelled", "message": "the run was cancelled", "data": None, "step": None}


class RunLoop:
    """One stretch of a run, from its start or a resume to its end, a pause or an interruption.

    Args:
        state: The run's own state, which is changed in place and stored when the stretch ends.
        warnings: What its owner has to say about it. They come before the warnings of the steps.
    """

    def __init__(self, ports: Ports, recorder: RunRecorder, *, state: RunState, warnings: list[RunWarning]) -> None:
        self._ports = ports
        self._recorder = recorder
        self._state = state
        of_rerun = state["rerun"]["warnings"] if "rerun" in state else []
        self._warnings = [*of_rerun, *state.get("notes", ()), *warnings]

    async def run(self, plan: Plan, inputs: Json, why_cancelled: Callable[[], Interruption] | None = None) -> None:
        """Run the flow, and record how it stopped. If this is cancelled, the run is left interrupted.

        What `why_cancelled` then says is stored for recovery. An engine has no use for that.
        """
        try:
            is_over = False
            while not is_over:
                is_over = await self._make_pass(plan, inputs)
        except GeneratorExit:  # Its event loop is gone, so nothing can be awaited.
            raise
        except BaseException as stop:
            if why_cancelled:
                self._state["interruption"] = "error" if isinstance(stop, Exception) else why_cancelled()
            with suppress(JournalError):
                await self._recorder.end("interrupted", warnings=self._warnings, state=self._state)
            raise

    async def _make_pass(self, plan: Plan, inputs: Json) -> bool:
        """Go through the flow once. Return False if a cancel, an answer or an alarm calls for another pass."""
        recorder = self._recorder
        await recorder.begin_pass()
        stop = CANCELLED if recorder.is_cancelled else None
        frame = Frame("", self._state.get("epoch", 1), depth=0, warnings=[], stop=stop)
        outputs = None
        error = None
        try:
            outputs = await self._run_until_cancelled(plan, inputs, frame)
        except TimeoutError:
            return False
        except Paused:
            return await recorder.pause([*self._warnings, *frame.warnings], self._state)
        except SkillError as failure:
            error = error_record(failure, None, self._ports.secrets)
        if stop:
            status = "cancelled"
        elif error:
            status = "failed"
        else:
            status = "succeeded"
        warnings = self._ports.secrets.mask([*self._warnings, *frame.warnings])
        await recorder.end(status, outputs=outputs, error=error, warnings=warnings, state=self._state)
        return True

    async def _run_until_cancelled(self, plan: Plan, inputs: Json, frame: Frame) -> Json:
        """Run the scheduler. A request to cancel the run ends it at once, with `TimeoutError`."""
        try:
            async with Deadline(None) as deadline:
                self._recorder.on_cancel = lambda: deadline.reschedule(0)
                return await Scheduler(self._ports).run_flow(plan, inputs, frame, self._state)
        finally:
            self._recorder.on_cancel = None
