"""Runs what remote callers ask for, and decides what they may learn of it. Every protocol goes through it."""

import asyncio
import logging
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any

import skillpin
from skillpin.state import Error, Question, RunWarning
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.nulls import omit_nulls
from skillpin_plugins.sdk.recovering import Recoverer
from skillpin_plugins.server import access
from skillpin_plugins.server.access import PROTOCOLS, current_user, secret_run_id
from skillpin_plugins.server.exposed import ExposedTool, find_exposed_tools
from skillpin_plugins.server.files import STORE_CODES, ServedFiles

MAX_CALLS = 256
_CALLER_MISTAKES = (
    *("bad-input", "missing-input", "unknown-input", "unknown-tool", "unknown-file"),
    *("bad-answer", "unknown-question", "not-allowed", "other-approver", "unknown-run", "run-ended"),
)
_HINTS_FOR_CALLERS = ("unknown-input", "bad-answer")  # The hints of other faults are for the project's owner.
_TRACEBACK = re.compile(r"^[ |+]*(Exception Group )?Traceback \(most recent call last\):\n(^\s.*\n?)*", re.MULTILINE)
_STORE_FAILURE = "a file is not one of this run's, or the server's store has failed. Its owner can see which"
_LOG = logging.getLogger("skillpin.serve")


class RefusalError(Exception):
    """A request was refused, and nothing ran. `code` and the text may be shown to the caller."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_callers_mistake(self) -> bool:
        """Return whether the request is at fault, and not the server or the project."""
        return self.code in _CALLER_MISTAKES


class Service:
    """The exposed tools of a project, and the calls of them that are under way.

    Make it in the server's main task, and use it only on that event loop.

    Attributes:
        recoverer: Resumes the interrupted runs that callers come back to.
        files: The files that callers may name.
        reload_listeners: Functions that are called on that loop after each reload.
    """

    def __init__(
        self, project: skillpin.Project, patterns: Sequence[str], caller_approves: bool, drain: Drain | None = None
    ) -> None:
        self.project = project
        self.drain = drain or Drain()
        self.recoverer = Recoverer(project, self.drain)
        self.files = ServedFiles(project)
        self.reload_listeners: list[Callable[[], object]] = []
        self._patterns = patterns
        self._caller_approves = caller_approves
        self._tools: dict[str, ExposedTool] = {}
        self._tools_by_patterns: dict[tuple[str, ...], dict[str, ExposedTool]] = {}  # For users with an `expose`.
        self._generation = -1  # The reload after which `_tools` was found.
        self._refresh_lock = asyncio.Lock()
        self._calls = 0
        self._main_task = asyncio.current_task()
        self._is_stopping = False
        self._tasks: set[asyncio.Task[Any]] = set()

    async def tools(self, wanted: str = "") -> Mapping[str, ExposedTool]:
        """Return the tools that are exposed to the current user, by name.

        This waits for a reload under way, unless the reload cannot affect the tool named `wanted`.
        """
        known = self._tools.get(wanted)
        flow = (known.loaded or known.target) if known else None
        generation = await self.project.settled(flow)
        if generation > self._generation:
            async with self._refresh_lock:
                if generation > self._generation:
                    self._tools = await asyncio.to_thread(find_exposed_tools, self.project, self._patterns)
                    self._tools_by_patterns = {}
                    self._generation = generation
        return self._tools_matching(current_user().sees)

    def _tools_matching(self, patterns: tuple[str, ...] | None) -> Mapping[str, ExposedTool]:
        if patterns is None:
            return self._tools
        if patterns not in self._tools_by_patterns:
            self._tools_by_patterns[patterns] = {
                name: tool
                for name, tool in self._tools.items()
                if any(tool.matches(pattern, self.project.root) for pattern in patterns)
            }
        return self._tools_by_patterns[patterns]

    async def run(
        self, tool: ExposedTool, inputs: dict[str, Any], caller: dict[str, Any], run_id: str | None = None
    ) -> skillpin.Run:
        """Run a tool and return the run, however it ended, or raise `RefusalError`.

        `caller` is stored with the run, and has at least the key `via`. The user's name is added to it.
        """
        user = current_user()
        if not user.has("caller"):
            raise RefusalError("not-allowed", access.describe_refusal("start a run", "caller"))
        if user.expose is not None and not any(tool.matches(pattern, self.project.root) for pattern in user.expose):
            raise RefusalError("not-allowed", f'{user.name} may not start "{tool.name}": it is not exposed to them.')
        if user.name:
            caller = {**caller, "user": user.name}

        self.refuse_if_draining()
        with self.drain.hold():
            return await self.track(self._start(tool, inputs, caller, run_id))

    async def _start(
        self, tool: ExposedTool, inputs: dict[str, Any], caller: dict[str, Any], run_id: str | None
    ) -> skillpin.Run:
        try:
            if not tool.loaded:  # In a thread, since a pack may be slow to import.
                tool.loaded = await asyncio.to_thread(self.project.flow, tool.target)
            given = omit_nulls(inputs, tool.sent_inputs)
            if tool.loaded.inputs.has_files:
                tools = self._tools_matching(current_user().sees)
                given = await asyncio.to_thread(self.files.take_links, tool.loaded.inputs, given, tools)
            if not run_id and caller["via"] in PROTOCOLS and tool.gives_files:  # The links will hold its id.
                followable = {**caller, "skill": tool.name}
                return await self.project.run(tool.loaded, given, id=secret_run_id(), caller=followable)
            return await self.project.run(tool.loaded, given, id=run_id, caller=caller)
        except skillpin.CheckError:
            # Nothing has run. A reload since the tool was looked up may have given its name to another version.
            current = (await self.tools(tool.name)).get(tool.name, tool)
            if tool.is_exact or current.target == tool.target:
                raise
        return await self._start(current, inputs, caller, run_id)

    def refuse_if_draining(self) -> None:
        """Raise `RefusalError` if the server takes no new run."""
        if self.drain.has_begun:
            raise RefusalError("busy", "the server is stopping, and nothing was run. Try again shortly")

    def may_answer(self, run: skillpin.Run, question: Question) -> bool:
        """Return whether a question is one to put to the current user, over a protocol."""
        return self.has_role_to_answer(run, question) and not access.is_barred(run, question)

    def has_role_to_answer(self, run: skillpin.Run, question: Question) -> bool:
        """Return whether the current user's role lets them answer a question, if only with a rejection."""
        return access.may_answer(run, question, caller_approves=self._caller_approves)

    def require_may_answer(self, run: skillpin.Run, question: Question) -> None:
        """Raise `RefusalError` unless the current user's role lets them answer a question."""
        if self.has_role_to_answer(run, question):
            return
        if current_user().name:
            raise RefusalError("not-allowed", access.describe_refusal("answer this question", "reviewer"))
        raise RefusalError("not-allowed", "only the owner of this server may give that approval")

    async def answer(
        self, run: skillpin.Run, question: Question, value: Any, by: str, *, key: str | None = None
    ) -> skillpin.Run:
        """Answer a question for a caller, and return the run when it next ends or pauses.

        `by` is recorded only if the caller has no verified name.
        """
        self.require_may_answer(run, question)
        name = current_user().name
        value = omit_nulls(value, question["schema"])
        return await self.track(
            self.project.answer(run.id, value, question=question["id"], by=name or by, verified=bool(name), key=key)
        )

    async def track(self, call: Coroutine[Any, Any, skillpin.Run]) -> skillpin.Run:
        """Await a method of the project, counting it against `MAX_CALLS`.

        A failed run is returned. Any other error of skillpin becomes a `RefusalError`.
        """
        if self._calls >= MAX_CALLS:
            call.close()
            raise RefusalError("busy", f"{MAX_CALLS} calls are under way, which is the most. Try again shortly")
        self._calls += 1
        try:
            return await call
        except skillpin.RunError as error:
            return error.run
        except skillpin.SkillpinError as error:
            raise self.refusal(error) from None
        finally:
            self._calls -= 1

    def abandon(self, task: asyncio.Task[skillpin.Run], run_id: str | None) -> None:
        """Cancel a run whose caller has given up on it.

        If it is the server that is ending, the run is only interrupted, and can be resumed.
        """

        async def cancel(run_id: str) -> None:
            with suppress(skillpin.SkillpinError):
                await self.project.cancel(run_id)

        if not run_id or self.is_stopping:
            task.cancel()
        else:
            self.spawn(cancel(run_id))

    @property
    def is_stopping(self) -> bool:
        """Return whether the server is ending."""
        return self._is_stopping or bool(self._main_task and self._main_task.cancelling())

    def stop(self) -> None:
        """Note that the server is ending, so that the calls which this cuts off can be resumed."""
        self._is_stopping = True

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Start a task that outlives the request that began it, but not the server."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        """Cancel the spawned tasks, and wait for them to end."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(self.recoverer.close(), *self._tasks, return_exceptions=True)

    def refusal(self, error: skillpin.SkillpinError) -> RefusalError:
        """Return what a caller may learn of an error. One that is not the caller's mistake is also logged."""
        errors: list[skillpin.Fault] = [fault for fault in getattr(error, "faults", ()) if fault.severity == "error"]
        if any(fault.code not in _CALLER_MISTAKES for fault in errors):
            _LOG.warning("A call was refused.\n%s", "\n".join(map(str, errors)))
        lines = []
        for fault in dict.fromkeys(errors):
            hint = f" {fault.hint}" if fault.code in _HINTS_FOR_CALLERS else ""
            lines.append(f"{_STORE_FAILURE if fault.code in STORE_CODES else fault.message}.{hint}")
        code = errors[0].code if errors else "failed"
        return RefusalError(code, without_tracebacks(self.project.mask("\n".join(lines))))


def require_may_cancel(run: skillpin.Run) -> None:
    """Raise `RefusalError` unless the current user may cancel a run."""
    if not access.may_control(run):
        raise RefusalError("not-allowed", access.describe_refusal("cancel the run of another", "admin"))


def stopping_refusal() -> RefusalError:
    """Return the refusal for a request whose run the end of the server has cut off."""
    return RefusalError("interrupted", "the server is stopping. A run that had begun is kept, and can be resumed")


def without_tracebacks(value: Any) -> Any:
    """Return a run's error or warnings without tracebacks. The journal has those, and has masked the secrets."""
    if isinstance(value, dict):
        return {key: without_tracebacks(part) for key, part in value.items() if key != "traceback"}
    if isinstance(value, list):
        return [without_tracebacks(part) for part in value]
    return _TRACEBACK.sub("", value) if isinstance(value, str) else value


def shown_error(error: Error) -> Error:
    """Return a run's error as a caller may see it."""
    shown: Error = without_tracebacks(error)
    return {**shown, "message": _STORE_FAILURE} if error["code"] in STORE_CODES else shown


def step_warnings(run: skillpin.Run) -> list[RunWarning]:
    """Return the warnings that a caller may see. Those of no step name the owner's folders, libraries and hosts."""
    return [without_tracebacks(warning) for warning in run.warnings if warning["step"]]
