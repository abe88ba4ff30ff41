"""Runs what remote callers ask for, and decides what they may learn of it."""

import asyncio
import logging
import re
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import skillpin
from skillpin_plugins.server.exposed import ExposedTool, find_exposed_tools

Json = dict[str, Any]

MAX_CALLS = 256
_CALLERS_FAULTS = ("bad-input", "missing-input", "unknown-input", "bad-answer", "unknown-question")
_TRACEBACK = re.compile(r"^[ |+]*(Exception Group )?Traceback \(most recent call last\):\n(^\s.*\n?)*", re.MULTILINE)
_LOG = logging.getLogger("skillpin.serve")


class RefusalError(Exception):
    """Nothing ran. `code` and the text are fit for the caller."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Service:
    """Use it from one event loop. `listeners` are called there after a reload."""

    def __init__(self, project: skillpin.Project, patterns: Sequence[str], caller_approves: bool) -> None:
        self.project = project
        self.listeners: list[Callable[[], object]] = []
        self._patterns = patterns
        self._caller_approves = caller_approves
        self._offers: dict[str, ExposedTool] = {}
        self._generation = -1
        self._refreshing = asyncio.Lock()
        self._calls = 0
        self._owner = asyncio.current_task()
        self._is_stopping = False
        self._tasks: set[asyncio.Task[Any]] = set()

    async def tools(self, wanted: str = "") -> Mapping[str, ExposedTool]:
        """By name. This waits for a reload under way, unless that cannot touch the one `wanted`."""
        known = self._offers.get(wanted)
        generation = await self.project.settled((known.ready or known.target) if known else None)
        if generation > self._generation:
            async with self._refreshing:
                if generation > self._generation:
                    self._offers = await asyncio.to_thread(find_exposed_tools, self.project, self._patterns)
                    self._generation = generation
        return self._offers

    async def run(self, offer: ExposedTool, inputs: Json, caller: Json, run_id: str | None = None) -> skillpin.Run:
        """The run, however it ended, or `RefusalError`. `caller` is kept with it, and has at least `via`."""

        async def start(offer: ExposedTool) -> skillpin.Run:
            try:
                # A pack may be slow to import.
                offer.ready = offer.ready or await asyncio.to_thread(self.project.flow, offer.target)
                return await self.project.run(offer.ready, inputs, id=run_id, caller=caller)
            except skillpin.CheckError:
                # Nothing has run. A reload since the offer was looked up may have given its name to another version.
                now = (await self.tools(offer.name)).get(offer.name, offer)
                if offer.is_exact or now.target == offer.target:
                    raise
            return await start(now)

        return await self.attend(start(offer))

    def may_answer(self, question: Json) -> bool:
        """An approval is for the project's owner to give."""
        return self._caller_approves or "inputs" not in question

    async def answer(self, run_id: str, question: Json, value: Any, by: str) -> skillpin.Run:
        if not self.may_answer(question):
            raise RefusalError("not-allowed", "only the owner of this server may give that approval")
        return await self.attend(self.project.answer(run_id, value, question=question["id"], by=by))

    async def attend(self, running: Coroutine[Any, Any, skillpin.Run]) -> skillpin.Run:
        """Await a method of the project as one of the calls under way."""
        if self._calls >= MAX_CALLS:
            running.close()
            raise RefusalError("busy", f"{MAX_CALLS} calls are under way, which is the most. Try again shortly")
        self._calls += 1
        try:
            return await running
        except skillpin.RunError as error:
            return error.run
        except skillpin.SkillpinError as error:
            raise self._refusal(getattr(error, "faults", ())) from None
        finally:
            self._calls -= 1

    def abandon(self, task: asyncio.Task[skillpin.Run], run_id: str | None) -> None:
        """Cancel a run whose caller has given up on it. If it is the server that is ending, the run can be resumed."""

        async def cancel(run_id: str) -> None:
            with suppress(skillpin.SkillpinError):
                await self.project.cancel(run_id)

        if not run_id or self._is_stopping or (self._owner and self._owner.cancelling()):
            task.cancel()
        else:
            self.spawn(cancel(run_id))

    def stop(self) -> None:
        self._is_stopping = True

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """A task that outlives the request that began it, but not the server."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _refusal(self, faults: Iterable[skillpin.Fault]) -> RefusalError:
        errors = [fault for fault in faults if fault.severity == "error"]
        if not all(fault.code in _CALLERS_FAULTS for fault in errors):
            _LOG.warning("A call was refused.\n%s", "\n".join(map(str, errors)))
        hints = {fault: f" {fault.hint}" if fault.code in ("unknown-input", "bad-answer") else "" for fault in errors}
        text = "\n".join(f"{fault.message}.{hint}" for fault, hint in hints.items())
        return RefusalError(errors[0].code if errors else "failed", for_caller(self.project.mask(text)))


def for_caller(value: Any) -> Any:
    """A run's error or warnings without tracebacks. The journal has those, and has masked the secrets."""
    if isinstance(value, dict):
        return {key: for_caller(part) for key, part in value.items() if key != "traceback"}
    if isinstance(value, list):
        return [for_caller(part) for part in value]
    return _TRACEBACK.sub("", value) if isinstance(value, str) else value


def warnings_for_caller(run: skillpin.Run) -> list[dict[str, Any]]:
    """Those of no step are for the owner: they name folders, libraries and hosts."""
    return [for_caller(warning) for warning in run.warnings if warning["step"]]
