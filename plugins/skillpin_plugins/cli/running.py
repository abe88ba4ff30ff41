"""`run`."""

import asyncio
import json
import os
import signal
import sys
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Annotated, Any, NoReturn

import typer

import skillpin
from skillpin_plugins.cli import completion
from skillpin_plugins.cli.inputs import InputsFile, Pairs, read_inputs
from skillpin_plugins.cli.progress import Progress
from skillpin_plugins.cli.terminal import AsJson, Terminal, terminal_of

Target = Annotated[
    str, typer.Argument(metavar="FLOW|PIN", help="A flow file, or pack/skill@1.2.0.", autocompletion=completion.targets)
]
Locked = Annotated[bool, typer.Option("--locked", help="Run only what skillpin.lock names, or refuse.")]
_EXIT_CODES = {"succeeded": 0, "paused": 3}
_GRACE = 3


def run(
    context: typer.Context,
    target: Target,
    pairs: Pairs = None,
    inputs: InputsFile = None,
    locked: Locked = False,
    as_json: AsJson = False,
) -> None:
    """Run a flow or a skill. A pin without a version means the newest stable one."""
    terminal = terminal_of(context)
    progress = Progress(terminal)
    with terminal.project(locked=locked, plugins=progress.plugins) as project:
        flow = project.flow(target)
        terminal.show_faults(flow.faults)
        outcome = drive(project.run(flow, read_inputs(flow.inputs, pairs, inputs)), progress)
    conclude(terminal, *outcome, flow.faults)


def drive(running: Coroutine[Any, Any, skillpin.Run], progress: Progress) -> tuple[skillpin.Run | None, int]:
    """Take a run to its end, or to a signal. Returns it with the exit code."""
    received: list[int] = []

    async def supervise() -> skillpin.Run | None:
        with _cancelling_on_signals(received):
            try:
                return await running
            except skillpin.RunError as error:
                return error.run
            except asyncio.CancelledError as stop:
                return getattr(stop, "run", None)

    with progress:
        outcome = asyncio.run(supervise())
    if received and (not outcome or outcome.status == "interrupted"):
        return outcome, 128 + received[0]
    return outcome, _EXIT_CODES.get(outcome.status if outcome else "", 1)


@contextmanager
def _cancelling_on_signals(received: list[int]) -> Iterator[None]:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    owner = os.getpid()

    def stop(number: int, frame: FrameType | None) -> None:
        if received or os.getpid() != owner:  # A second signal, or a skill's forked child.
            os._exit(128 + number)
        received.append(number)
        loop.call_soon_threadsafe(task.cancel)
        # For a skill that blocks the loop or ignores its cancellation. The journal is whole at every moment.
        last_resort = threading.Timer(_GRACE, os._exit, [128 + number])
        last_resort.daemon = True
        last_resort.start()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def conclude(terminal: Terminal, run: skillpin.Run | None, code: int, faults: list[skillpin.Fault]) -> NoReturn:
    if run and not terminal.as_json:
        if run.outputs:
            terminal.result(format_values(run.outputs))
        tell_outcome(terminal, run)
    terminal.finish(run.to_json() if run else {}, faults, code)


def tell_outcome(terminal: Terminal, run: skillpin.Run) -> None:
    for warning in run.warnings:
        terminal.say(f'warning[{warning["code"]}] step "{warning["step"]}": {warning["message"]}', "yellow")
    if run.error:
        terminal.say(format_error(run.error), "red")
    if run.status != "succeeded":
        terminal.say(
            f"Run {run.id} {'failed' if run.status == 'failed' else 'is ' + run.status}. See `skillpin runs {run.id}`."
        )
    elif sys.stderr.isatty():
        terminal.say(f"Run {run.id} succeeded.", "green")


def format_error(error: dict[str, Any]) -> str:
    step = f'step "{error["step"]}": ' if error.get("step") else ""
    data = error["data"]
    trace = data.get("traceback") if isinstance(data, dict) else None
    detail = trace or ("" if data is None else f"data: {json.dumps(data, ensure_ascii=False):.2000}")
    return "\n  ".join([f"error[{error['code']}] {step}{error['message']}", *str(detail).splitlines()])


def format_values(values: dict[str, Any]) -> str:
    """One text is printed as it is. Otherwise each value has its name, and texts of several lines come last."""
    first = next(iter(values.values()))
    if len(values) == 1 and isinstance(first, str):
        return first.removesuffix("\n")
    texts = {name: value for name, value in values.items() if isinstance(value, str) and "\n" in value}
    lines = [
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in values.items()
        if name not in texts
    ]
    return "\n".join([*lines, *(f"{name}:\n\n{text.rstrip()}\n" for name, text in texts.items())]).rstrip("\n")
