"""Takes a run from its inputs to its end in this process, and records it."""

import asyncio
import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from skillpin.errors import CheckError, SkillError
from skillpin.faults import Fault, choices
from skillpin.flows.flow import Flow
from skillpin.home import Home
from skillpin.runs.executor import LocalClock, LocalExecutor
from skillpin.runs.history import History, timestamp
from skillpin.runs.journal import Journal, RunJournal
from skillpin.runs.observers import Observers
from skillpin.runs.ports import Ports
from skillpin.runs.records import Event, Json, Run, RunError, error_record
from skillpin.runs.scheduler import Scheduler
from skillpin.schemas.fields import in_words
from skillpin.schemas.validation import problems
from skillpin.values import NotJsonError, freeze


class Runner:
    def __init__(self, home: Home, durability: str, observers: Sequence[Callable[[Event], object]]) -> None:
        self.journal = Journal(home, durability)
        self.history = History(self.journal)
        self.observers = Observers(observers)
        self._executor = LocalExecutor()

    async def run(self, flow: Flow, given: Mapping[str, Any]) -> Run:
        run = await self._drive(self.journal, self.observers, flow, given, {})
        if run.status == "failed":
            raise RunError(run)
        return run

    async def trial(self, flow: Flow, given: Mapping[str, Any], mock: Mapping[str, Any]) -> Run:
        """A run that leaves no record. A failure is returned."""
        if unknown := [name for name in mock if name not in flow.graph()]:
            raise CheckError(
                Fault(
                    "unknown-step",
                    f'there is no step "{unknown[0]}" to mock',
                    choices("The steps are", unknown[0], flow.graph()),
                )
            )
        prefix = f"{flow.plan.sole}." if flow.skill and flow.skill.kind == "flow" else ""
        with closing(Journal(self.journal.home, None)) as journal:
            run = await self._drive(
                journal, Observers(()), flow, given, {prefix + name: each for name, each in mock.items()}
            )
            return History(journal).run(run.id, whole=True)

    async def _drive(
        self, book: Journal, observers: Observers, flow: Flow, given: Mapping[str, Any], mock: Json
    ) -> Run:
        inputs, text = admit(flow, given)
        started = time.time()
        run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(started))}-{secrets.token_hex(4)}"
        journal = RunJournal(book, observers, run_id)
        await journal.start(flow.name, flow.program, text, os.getcwd(), started)
        scheduler = Scheduler(Ports(run_id, timestamp(started), LocalClock(), self._executor, journal, mock))
        warnings: list[Json] = []
        try:
            outputs = await scheduler.run_flow(flow.plan, inputs, "", warnings)
        except SkillError as error:
            await journal.end("failed", None, error_record(error, None), warnings)
        except BaseException as stop:
            await journal.end("interrupted", None, None, warnings)
            if isinstance(stop, asyncio.CancelledError):  # For a caller that wants to say which run it stopped.
                stop.run = History(book).run(run_id, whole=False, planned=flow.steps)  # type: ignore[attr-defined]
            raise
        else:
            await journal.end("succeeded", freeze(outputs)[1], None, warnings)
        return History(book).run(run_id, whole=False, planned=flow.steps)

    def close(self) -> None:
        self.observers.close()
        self._executor.close()
        self.journal.close()


def admit(flow: Flow, given: Mapping[str, Any]) -> tuple[Json, bytes]:
    """A run's inputs with their defaults, and as JSON text. Raises `CheckError` with all that is wrong with them."""
    try:
        inputs, text = freeze({**flow.inputs.defaults, **given})
    except NotJsonError as error:
        raise CheckError(Fault("bad-input", f"the inputs are not JSON: {error}", "Pass plain data.")) from None
    if flow.inputs.validator.is_valid(inputs):
        return inputs, text
    faults = []
    for problem in problems(flow.inputs.validator, inputs, 50):
        name = str(problem.path[0])
        if name not in flow.inputs.names:
            faults.append(
                Fault(
                    "unknown-input", f'{flow.name} has no input "{name}"', choices("It takes", name, flow.inputs.names)
                )
            )
        else:
            code = "bad-input" if name in inputs else "missing-input"
            place = flow.plan.definition.node.descend(("inputs",)).key(name)
            faults.append(
                place.fault(
                    code, in_words("input", problem), f"Give {flow.inputs.describe(name)}, as in -i {name}=VALUE."
                )
            )
    raise CheckError(faults)
