"""Goes through a run's flow until it ends or pauses: once, and again after each cancel or answer that calls for it."""

from contextlib import suppress

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.deadlines import Deadline
from skillpin.execution.ports import Frame, Ports
from skillpin.execution.recorder import RunRecorder
from skillpin.execution.scheduler import Scheduler
from skillpin.flows.plan import Plan
from skillpin.journal.database import JournalError
from skillpin.records import Json, error_record

CANCELLED = {"code": "cancelled", "message": "the run was cancelled", "data": None, "step": None}


async def drive(ports: Ports, journal: RunRecorder, plan: Plan, inputs: Json, state: Json, notes: list[Json]) -> None:
    """`notes` become warnings. If this is cancelled, the run is left interrupted."""
    notes = [*state.get("notes", ()), *notes]
    try:
        while not await _pass(ports, journal, plan, inputs, state, notes):
            journal.expect_recalls()
    except GeneratorExit:  # Its loop is gone, so nothing can be awaited.
        raise
    except BaseException:
        with suppress(JournalError):
            await journal.end("interrupted", None, None, notes, state)
        raise
    finally:
        journal.close()


async def _pass(ports: Ports, journal: RunRecorder, plan: Plan, inputs: Json, state: Json, notes: list[Json]) -> bool:
    """Go through the flow once. False if a cancel or an answer calls for another pass."""
    journal.begin_pass()
    frame = Frame("", state.get("epoch", 1), 0, [], CANCELLED if journal.is_cancelled else None)
    outputs = error = None
    try:
        async with Deadline(None) as until_cancelled:
            journal.on_cancel = lambda: until_cancelled.reschedule(0)
            outputs = await Scheduler(ports).run_flow(plan, inputs, frame, state)
    except TimeoutError:
        return False
    except Paused:
        return journal.pause([*notes, *frame.warnings], state)
    except SkillError as failure:
        error = error_record(failure, None, ports.secrets)
    finally:
        journal.on_cancel = None
    status = "cancelled" if frame.stop else "failed" if error else "succeeded"
    await journal.end(status, outputs, error, ports.secrets.mask([*notes, *frame.warnings]), state)
    return True
