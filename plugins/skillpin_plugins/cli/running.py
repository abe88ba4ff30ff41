"""`run`, `resume`, `answer` and `cancel`."""

import os
import shlex
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

import skillpin
from skillpin_plugins.sdk import completion, tracing
from skillpin_plugins.sdk.foreground import Attendant
from skillpin_plugins.sdk.inputs import InputsFile, Pairs, read_answer, read_inputs
from skillpin_plugins.sdk.logs import LogFormat, LogOption
from skillpin_plugins.sdk.outcomes import format_error, format_question, format_values, format_warning, what_next
from skillpin_plugins.sdk.terminal import AsJson, Terminal, terminal_of

Target = Annotated[
    str, typer.Argument(metavar="FLOW|PIN", help="A flow file, or pack/skill@1.2.0.", autocompletion=completion.targets)
]
RunId = Annotated[str, typer.Argument(metavar="ID", help="The run.", autocompletion=completion.run_ids)]
_EXIT_CODES = {"succeeded": 0, "running": 0, "paused": 3}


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
    as_json: AsJson = False,
) -> None:
    """Run a flow or a skill. A pin without a version means the newest stable one."""
    terminal = terminal_of(context)
    attendant = Attendant(terminal, log_format)
    with terminal.project(locked=locked, plugins=attendant.plugins) as project:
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
        outcome = attendant.attend(project, project.run(flow, given, id=run_id, caller=caller, detach=detach))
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
    as_json: AsJson = False,
) -> None:
    """Go on with a paused, interrupted or failed run, on its original code."""
    terminal = terminal_of(context)
    attendant = Attendant(terminal, log_format)
    with terminal.project(plugins=attendant.plugins) as project:
        go_back(terminal, project.get_run(run_id, whole=False), "today's" if latest else "its original")
        outcome = attendant.attend(project, project.resume(run_id, latest=latest))
    _conclude(terminal, *outcome)


def answer(
    context: typer.Context,
    run_id: RunId,
    value: Annotated[
        str, typer.Argument(metavar="VALUE", help="Converted by the question's schema; yes or no for an approval.")
    ],
    question: Annotated[str | None, typer.Option(metavar="QID", help="Which question, if several are open.")] = None,
    log_format: LogOption = LogFormat.TEXT,
    as_json: AsJson = False,
) -> None:
    """Answer a run's question, and go on with the run."""
    terminal = terminal_of(context)
    attendant = Attendant(terminal, log_format)
    with terminal.project(plugins=attendant.plugins) as project:
        asking = project.get_run(run_id, whole=False)
        schema: object = next((each["schema"] for each in asking.questions if question in (None, each["id"])), {})
        go_back(terminal, asking, None)
        outcome = attendant.attend(project, project.answer(run_id, read_answer(value, schema), question=question))
    _conclude(terminal, *outcome)


def cancel(context: typer.Context, run_id: RunId, as_json: AsJson = False) -> None:
    """End a run for good, whichever process has it. Its `always` steps run."""
    terminal = terminal_of(context)
    attendant = Attendant(terminal, LogFormat.TEXT)
    with terminal.project(plugins=attendant.plugins) as project:
        with suppress(OSError):
            os.chdir(project.get_run(run_id, whole=False).folder)
        outcome, signalled = attendant.attend(project, project.cancel(run_id))
    if outcome and not as_json:
        for warning in outcome.warnings:
            terminal.say(format_warning(warning), "yellow")
        terminal.result(
            f"Run {run_id} "
            + ("is told to stop, but has not yet." if outcome.status == "running" else f"is {outcome.status}.")
        )
    terminal.finish(
        outcome.to_json() if outcome else {}, (), signalled or int(not outcome or outcome.status != "cancelled")
    )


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
        terminal.say(f"Resuming run {run.id} on {code} flow and code.")


def _conclude(
    terminal: Terminal, run: skillpin.Run | None, signalled: int, faults: list[skillpin.Fault] | None = None
) -> NoReturn:
    terminal.finish(run.to_json() if run else {}, faults or (), report(terminal, run, signalled))


def report(terminal: Terminal, run: skillpin.Run | None, signalled: int) -> int:
    """Tell people how a run ended. Gives the exit code."""
    if run and run.outputs:
        terminal.result(format_values(run.outputs))
    if run and (not terminal.as_json or run.status == "interrupted"):
        for warning in run.warnings:
            terminal.say(format_warning(warning), "yellow")
        if run.status == "failed" and run.error:
            terminal.say(format_error(run.error), "red")
        for question in run.questions if run.status == "paused" else ():
            terminal.say(
                f"{format_question(question)}\n  skillpin answer {shlex.quote(run.id)} VALUE --question "
                f"{question['id']}"
            )
        if run.status != "succeeded" or terminal.is_interactive:
            terminal.say(what_next(run))
    return signalled or _EXIT_CODES.get(run.status if run else "", 1)
