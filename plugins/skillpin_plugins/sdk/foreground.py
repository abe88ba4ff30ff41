"""Stays with a run: shows its progress, puts its questions to whoever is at the terminal, and stops it on a signal."""

import asyncio
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import FrameType
from typing import Any

import skillpin
from skillpin_plugins.sdk.inputs import read_answer
from skillpin_plugins.sdk.logs import LogFormat, LogHandler
from skillpin_plugins.sdk.outcomes import format_error, format_question, format_values, format_warning, what_next
from skillpin_plugins.sdk.progress import Progress
from skillpin_plugins.sdk.terminal import Terminal
from skillpin_plugins.sdk.typed_values import fits

Running = Coroutine[Any, Any, skillpin.Run]
_GRACE = 3
_EXIT_CODES = {"succeeded": 0, "running": 0, "paused": 3}


class DaemonExecutor(ThreadPoolExecutor):
    """For a skill's own `asyncio.to_thread`, which after a timeout would keep the command from exiting."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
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
    """Give `plugins` to the project, and then call `attend`."""

    def __init__(self, terminal: Terminal, log_format: LogFormat) -> None:
        self._terminal = terminal
        self._signals: list[int] = []
        self._questions: asyncio.Queue[tuple[str, dict[str, Any]]] = asyncio.Queue()
        log, is_text = LogHandler(terminal, log_format), log_format is LogFormat.TEXT
        self._progress = Progress(terminal.is_interactive and is_text)
        self._asks = terminal.is_interactive and is_text and sys.stdin.isatty()
        self.plugins = [*self._progress.plugins, *([self] if self._asks else []), *([] if is_text else [log])]

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        if event.type == "question" and event.run_id:
            with suppress(RuntimeError):  # The run is over.
                self._loop.call_soon_threadsafe(self._questions.put_nowait, (event.run_id, event.data))

    def run(self, project: skillpin.Project, running: Running) -> tuple[skillpin.Run | None, int]:
        """The run as it ended, and the exit code for the signal that stopped it, or 0."""

        async def supervise() -> skillpin.Run | None:
            self._loop = asyncio.get_running_loop()
            self._loop.set_default_executor(DaemonExecutor())
            with cancel_on_signals(self._terminal, project) as self._signals, self._progress:
                try:
                    return await (self._asking(project, running) if self._asks else _outcome(running))
                except asyncio.CancelledError as stop:
                    return getattr(stop, "run", None)

        run = asyncio.run(supervise())
        return run, 128 + self._signals[0] if self._signals and (
            not run or run.status in ("interrupted", "paused", "running")
        ) else 0

    async def _asking(self, project: skillpin.Project, running: Running) -> skillpin.Run:
        """A question is put at once, while the run's other steps go on."""
        current, asked = asyncio.create_task(_outcome(running)), set()
        try:
            while True:
                coming = asyncio.create_task(self._questions.get())
                await asyncio.wait([current, coming], return_when=asyncio.FIRST_COMPLETED)
                coming.cancel()
                if current.done() and (run := current.result()).status != "paused":
                    return run
                run_id, question = (run.id, run.questions[0]) if current.done() else coming.result()
                if question["id"] not in asked or current.done():
                    asked.add(question["id"])
                    value = await self._prompt(question)
                    current = asyncio.create_task(
                        _latest(current, project.answer(run_id, value, question=question["id"]))
                    )
        except EOFError:
            return await current
        except asyncio.CancelledError:
            current.cancel()
            return await current

    async def _prompt(self, question: dict[str, Any]) -> Any:
        with self._progress.hidden():
            self._terminal.message(format_question(question), colour="cyan")
            while True:
                print("> ", end="", file=sys.stderr, flush=True)
                # Not sys.stdin, whose lock a waiting thread would still hold when the process exits.
                if not (typed := await asyncio.to_thread(os.read, 0, 65536)):
                    raise EOFError
                try:
                    value = read_answer(typed.decode(errors="replace").rstrip("\r\n"), question["schema"])
                except skillpin.CheckError as error:
                    self._terminal.message(f"{error}\nTry again, or press Ctrl-D to answer later.", colour="yellow")
                    continue
                if fits(question["schema"], value):
                    return value
                self._terminal.message(
                    "That does not fit. Try again, or press Ctrl-D to answer later.", colour="yellow"
                )


@contextmanager
def cancel_on_signals(terminal: Terminal, project: skillpin.Project) -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM cancel the current task. Gives the signals that have come."""
    task, owner = asyncio.current_task(), os.getpid()
    signals: list[int] = []
    assert task

    def leave(number: int) -> None:
        """For a skill that blocks the loop or ignores its cancellation. The journal is whole at every moment."""
        try:
            for run_id in project.running()[:1]:
                terminal.message(what_next(run := replace(project.get_run(run_id, whole=False), status="interrupted")))
                terminal.write_outcome(run.to_json())
        finally:
            os._exit(128 + number)

    def stop(number: int, frame: FrameType | None) -> None:
        if os.getpid() != owner:  # A skill's forked child.
            os._exit(128 + number)
        if signals:
            leave(number)
        signals.append(number)
        task.get_loop().call_soon_threadsafe(task.cancel)
        last_resort = threading.Timer(_GRACE, leave, [number])
        last_resort.daemon = True
        last_resort.start()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def _outcome(running: Running) -> skillpin.Run:
    try:
        return await running
    except skillpin.RunError as error:
        return error.run


async def _latest(earlier: asyncio.Task[skillpin.Run], answering: Running) -> skillpin.Run:
    """An answer goes on with a run that has paused, and is only handed to one that has not."""
    try:
        run = await _outcome(answering)
    except skillpin.CheckError as error:
        if error.faults[0].code != "unknown-question":  # It was answered elsewhere, or the run has ended.
            raise
        run = await earlier
        if run.status == "paused":
            raise
    return await earlier if run.status == "running" else run


def go_back(terminal: Terminal, run: skillpin.Run, code: str | None = "its original") -> None:
    """Paths in a run's inputs count from the folder where it was started."""
    if run.status in ("succeeded", "cancelled"):
        return
    try:
        os.chdir(run.folder or ".")
    except OSError as error:
        message = f"cannot go back to the folder where run {run.id} was started: {error.strerror}"
        raise skillpin.CheckError(
            skillpin.Fault("missing-folder", message, "Restore it, or link to it.", run.folder)
        ) from None
    if code and run.status != "running":
        terminal.message(f"Resuming run {run.id} on {code} flow and code.")


def report(terminal: Terminal, run: skillpin.Run | None, signalled: int) -> int:
    """Tell people how a run ended. Gives the exit code."""
    if run and run.outputs:
        terminal.result(format_values(run.outputs))
    if run and (not terminal.as_json or run.status == "interrupted"):
        for warning in run.warnings:
            terminal.message(format_warning(warning), colour="yellow")
        if run.status == "failed" and run.error:
            terminal.message(format_error(run.error), colour="red")
        for question in run.questions if run.status == "paused" else ():
            terminal.message(
                f"{format_question(question)}\n  skillpin answer {shlex.quote(run.id)} VALUE --question "
                f"{question['id']}"
            )
        if run.status != "succeeded" or terminal.is_interactive:
            terminal.message(what_next(run))
    return signalled or _EXIT_CODES.get(run.status if run else "", 1)
