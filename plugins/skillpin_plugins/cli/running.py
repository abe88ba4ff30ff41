"""`run`, `resume`, `answer` and `cancel`."""

import os
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

import skillpin
from skillpin_plugins.sdk import tracing
from skillpin_plugins.sdk.arguments import RunId, Target
from skillpin_plugins.sdk.foreground import Foreground, go_back, report
from skillpin_plugins.sdk.inputs import InputsFile, Pairs, read_answer, read_inputs
from skillpin_plugins.sdk.logs import LogFormat, LogOption
from skillpin_plugins.sdk.outcomes import format_warning
from skillpin_plugins.sdk.terminal import JsonOption, Terminal, get_terminal


def run(
    context: typer.Context,
    target: Target,
    pairs: Pairs = None,
    inputs: InputsFile = None,
    run_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Name the run. A known id continues or returns that run.")
    ] = None,
    locked: Annotated[bool, typer.Option("--locked", help="Run only what skillpin.lock names, or refuse.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Hand the run to the engine, and print its id.")] = False,
    log_format: LogOption = LogFormat.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Run a flow or a skill. A pin without a version means the newest stable one."""
    terminal = get_terminal(context)
    foreground = Foreground(terminal, log_format)
    with terminal.open_project(locked=locked, plugins=foreground.plugins) as project:
        known = None
        with suppress(skillpin.CheckError):
            known = project.get_run(run_id, whole=False) if run_id else None
        flow = project.flow(target, check=not known)
        faults = [] if known else flow.faults
        terminal.show_faults(faults)
        given = read_inputs(flow.inputs, pairs, inputs)
        if known:
            go_back(terminal, known)
        caller = tracing.from_environment()
        outcome = foreground.run(project, project.run(flow, given, id=run_id, caller=caller, detach=detach))
    if detach and outcome[0] and outcome[0].status == "running":
        terminal.result(outcome[0].id)
        terminal.finish(outcome[0].to_json(), faults)
    _conclude(terminal, *outcome, faults)


def resume(
    context: typer.Context,
    run_id: RunId,
    latest: Annotated[
        bool, typer.Option("--latest", help="Move the unfinished steps to today's flow and code.")
    ] = False,
    log_format: LogOption = LogFormat.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Go on with a paused, interrupted or failed run, on its original code."""
    terminal = get_terminal(context)
    foreground = Foreground(terminal, log_format)
    with terminal.open_project(plugins=foreground.plugins) as project:
        go_back(terminal, project.get_run(run_id, whole=False), "today's" if latest else "its original")
        outcome = foreground.run(project, project.resume(run_id, latest=latest))
    _conclude(terminal, *outcome)


def answer(
    context: typer.Context,
    run_id: RunId,
    value: Annotated[
        str, typer.Argument(metavar="VALUE", help="Converted by the question's schema; yes or no for an approval.")
    ],
    question: Annotated[str | None, typer.Option(metavar="QID", help="Which question, if several are open.")] = None,
    log_format: LogOption = LogFormat.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Answer a run's question, and go on with the run."""
    terminal = get_terminal(context)
    foreground = Foreground(terminal, log_format)
    with terminal.open_project(plugins=foreground.plugins) as project:
        asking = project.get_run(run_id, whole=False)
        schema: object = next((each["schema"] for each in asking.questions if question in (None, each["id"])), {})
        go_back(terminal, asking, None)
        outcome = foreground.run(project, project.answer(run_id, read_answer(value, schema), question=question))
    _conclude(terminal, *outcome)


def cancel(context: typer.Context, run_id: RunId, as_json: JsonOption = False) -> None:
    """End a run for good, whichever process has it. Its `always` steps run."""
    terminal = get_terminal(context)
    foreground = Foreground(terminal, LogFormat.TEXT)
    with terminal.open_project(plugins=foreground.plugins) as project:
        with suppress(OSError):
            os.chdir(project.get_run(run_id, whole=False).folder)
        outcome, signalled = foreground.run(project, project.cancel(run_id))
    if outcome and not as_json:
        for warning in outcome.warnings:
            terminal.message(format_warning(warning), colour="yellow")
        terminal.result(
            f"Run {run_id} "
            + ("is told to stop, but has not yet." if outcome.status == "running" else f"is {outcome.status}.")
        )
    terminal.finish(
        outcome.to_json() if outcome else {},
        (),
        exit_code=signalled or int(not outcome or outcome.status != "cancelled"),
    )


def _conclude(
    terminal: Terminal, run: skillpin.Run | None, signalled: int, faults: list[skillpin.Fault] | None = None
) -> NoReturn:
    terminal.finish(run.to_json() if run else {}, faults or (), exit_code=report(terminal, run, signalled))
