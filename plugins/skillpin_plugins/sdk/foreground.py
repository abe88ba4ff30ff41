"""Runs a flow in the foreground: shows its progress, asks its questions at the terminal, and stops it on a signal."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import skillpin
from skillpin_plugins.sdk.debugging import on_debugger
from skillpin_plugins.sdk.inputs import read_answer
from skillpin_plugins.sdk.logs import LogFormat, LogHandler
from skillpin_plugins.sdk.outcomes import Outcome, format_question
from skillpin_plugins.sdk.progress import Progress
from skillpin_plugins.sdk.stopping import cancel_on_signals
from skillpin_plugins.sdk.terminal import Terminal
from skillpin_plugins.sdk.typed_values import fits

if TYPE_CHECKING:
    from skillpin.state import Question

    RunCoroutine = Coroutine[Any, Any, skillpin.Run]

_MAX_ANSWER_BYTES = 65536


class DaemonExecutor(ThreadPoolExecutor):
    """An executor that runs each function on a new daemon thread.

    It serves a skill's own `asyncio.to_thread`. The usual threads would keep the command from exiting after a timeout.
    """

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        """Start the function, and return its future."""
        future: Future[Any] = Future()

        def work() -> None:
            try:
                future.set_result(function(*arguments, **options))
            except BaseException as error:
                future.set_exception(error)

        future.set_running_or_notify_cancel()
        threading.Thread(target=work, daemon=True).start()
        return future


class Foreground:
    """Stays with one run until it ends, pauses or is stopped.

    Open the project with `plugins`, and then call `run`.

    Attributes:
        cause: The exception of the skill that has failed the run, if there is one in this process.
    """

    def __init__(self, terminal: Terminal, log_format: LogFormat) -> None:
        self._terminal = terminal
        self._signals: list[int] = []
        self._questions: asyncio.Queue[tuple[str, Question]] = asyncio.Queue()  # Each with the id of its run.
        log_handler = LogHandler(terminal, log_format)
        is_watched = terminal.is_interactive and log_format is LogFormat.TEXT
        self._progress = Progress(enabled=is_watched)
        self._asks_questions = is_watched and sys.stdin.isatty()

        self.cause: BaseException | None = None
        self.plugins: list[object] = []
        if is_watched:
            self.plugins.append(self._progress)
            on_debugger(self._progress.hide)  # The table would be drawn over the debugger's prompt.
        if self._asks_questions:
            self.plugins.append(self)
        if log_format is LogFormat.JSON:
            self.plugins.append(log_handler)

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        """Pass a question from the observer's thread to the event loop."""
        if event.type == "question" and event.run_id:
            question = cast("Question", event.data)
            with suppress(RuntimeError):  # The loop is closed, so the run is over.
                self._loop.call_soon_threadsafe(self._questions.put_nowait, (event.run_id, question))

    def run(self, project: skillpin.Project, coroutine: RunCoroutine) -> Outcome:
        """Await a coroutine such as `project.run(...)` on a new event loop, and return how the run ended."""
        run = asyncio.run(self._supervise(project, coroutine))
        has_ended = run is not None and run.status not in ("interrupted", "paused", "running")
        if self._signals and not has_ended:
            return Outcome(run, stopped_by=self._signals[0])
        return Outcome(run)

    async def _supervise(self, project: skillpin.Project, coroutine: RunCoroutine) -> skillpin.Run | None:
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(DaemonExecutor())
        with cancel_on_signals(self._terminal, project) as self._signals, self._progress:
            try:
                if self._asks_questions:
                    return await self._run_with_questions(project, coroutine)
                return await self._run_even_if_failed(coroutine)
            except asyncio.CancelledError as cancellation:
                return getattr(cancellation, "run", None)

    async def _run_with_questions(self, project: skillpin.Project, coroutine: RunCoroutine) -> skillpin.Run:
        """Ask each question as soon as it comes, while the run's other steps continue."""
        running = asyncio.create_task(self._run_even_if_failed(coroutine))
        asked: set[str] = set()
        try:
            while True:
                next_question = asyncio.create_task(self._questions.get())
                await asyncio.wait([running, next_question], return_when=asyncio.FIRST_COMPLETED)
                next_question.cancel()
                if running.done():
                    run = running.result()
                    askable = list(filter(_can_be_answered_here, run.questions))
                    if run.status != "paused" or not askable:
                        return run
                    run_id = run.id
                    question = askable[0]
                else:
                    run_id, question = next_question.result()
                    if question["id"] in asked or not _can_be_answered_here(question):
                        continue
                asked.add(question["id"])
                value = await self._prompt(question)
                answering = project.answer(run_id, value, question=question["id"])
                running = asyncio.create_task(self._run_after_answer(running, answering))
        except EOFError:  # Ctrl-D leaves the question for later.
            return await running
        except asyncio.CancelledError:
            running.cancel()
            return await running

    async def _run_even_if_failed(self, coroutine: RunCoroutine) -> skillpin.Run:
        """Return the run, also if it has failed or was cancelled."""
        try:
            return await coroutine
        except skillpin.RunError as error:
            self.cause = error.__cause__
            return error.run

    async def _run_after_answer(self, running: asyncio.Task[skillpin.Run], answering: RunCoroutine) -> skillpin.Run:
        """Give an answer, and return the run when it next ends or pauses.

        `answering` resumes a paused run. Otherwise it only delivers the answer, and `running` keeps the run.
        """
        try:
            run = await self._run_even_if_failed(answering)
        except skillpin.CheckError as error:
            if error.faults[0].code not in ("unknown-question", "expired"):
                raise
            # The question was answered elsewhere or has expired, or the run has ended.
            run = await running
            if run.status == "paused":
                raise
        if run.status == "running":
            return await running
        return run

    async def _prompt(self, question: Question) -> Any:
        """Ask until the answer fits the question's schema. Raises `EOFError` at the end of stdin."""
        retry_hint = "Try again, or press Ctrl-D to answer later."
        with self._progress.hidden():
            self._terminal.message(format_question(question), colour="cyan")
            while True:
                print("> ", end="", file=sys.stderr, flush=True)
                # This reads the descriptor. A thread that waits in sys.stdin would hold its lock as the process exits.
                typed = await asyncio.to_thread(os.read, 0, _MAX_ANSWER_BYTES)
                if not typed:
                    raise EOFError
                try:
                    value = read_answer(typed.decode(errors="replace").rstrip("\r\n"), question["schema"])
                except skillpin.CheckError as error:
                    self._terminal.message(f"{error}\n{retry_hint}", colour="yellow")
                    continue
                if fits(question["schema"], value):
                    return value
                self._terminal.message(f"That does not fit. {retry_hint}", colour="yellow")


def _can_be_answered_here(question: Question) -> bool:
    """Return False for `approver: other`, since a terminal verifies nobody's name."""
    return "approver" not in question


def enter_run_folder(run: skillpin.Run) -> None:
    """Change to the folder where a run was started, since the paths in its inputs count from there.

    A run that has succeeded or was cancelled runs no more steps, and needs no folder.
    """
    if run.status in ("succeeded", "cancelled"):
        return
    try:
        os.chdir(run.folder or ".")
    except OSError as error:
        message = f"cannot go back to the folder where run {run.id} was started: {error.strerror}"
        fault = skillpin.Fault("missing-folder", message, "Restore it, or link to it.", run.folder)
        raise skillpin.CheckError(fault) from None
