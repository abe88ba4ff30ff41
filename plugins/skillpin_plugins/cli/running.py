"""The commands `run`, `resume`, `rerun`, `answer` and `cancel`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import skillpin
from skillpin_plugins.cli.saving import Out, find_folder, save_outputs
from skillpin_plugins.sdk import tracing
from skillpin_plugins.sdk.arguments import RunId, Target, packs_named_by
from skillpin_plugins.sdk.foreground import Foreground, enter_run_folder
from skillpin_plugins.sdk.inputs import InputsFile, Pairs, read_answer, read_inputs
from skillpin_plugins.sdk.logs import LogFormat, LogOption
from skillpin_plugins.sdk.outcomes import Outcome, format_warning, show_outcome
from skillpin_plugins.sdk.terminal import JsonOption, Terminal, get_terminal

NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither use cached results nor keep new ones.")]
_MAX_NAMED = 10
# A rerun has logged these before its first step.
_SHOWN_BEFOREHAND = ("writes-again", "maybe-stale", "still-open", "original-code", "libraries-changed", "canary-halted")


def run(
    context: typer.Context,
    target: Target,
    pairs: Pairs = None,
    inputs_file: InputsFile = None,
    run_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Name the run. A known id continues or returns that run.")
    ] = None,
    locked: Annotated[bool, typer.Option("--locked", help="Run only what skillpin.lock names, or refuse.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Hand the run to the engine, and print its id.")] = False,
    debug: Annotated[bool, typer.Option("--pdb", help="If a skill fails the run, open pdb where it raised.")] = False,
    no_cache: NoCache = False,
    out: Out = None,
    log_format: LogOption = LogFormat.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Run a flow or a skill. A pin without a version means the newest stable one."""
    terminal = get_terminal(context)
    folder = find_folder(out)
    foreground = Foreground(terminal, log_format)
    with terminal.open_project(locked=locked, packs=packs_named_by(target), plugins=foreground.plugins) as project:
        # A run that exists continues on its original flow, so the faults of today's do not matter to it.
        existing = _find_run(project, run_id)
        flow = project.flow(target, check=not existing)
        faults = [] if existing else flow.faults
        terminal.show_faults(faults)
        inputs = read_inputs(project, flow.inputs, pairs, inputs_file)
        if existing:
            _prepare_to_resume(terminal, existing, latest=False)
        caller = tracing.from_environment()
        running = project.run(flow, inputs, id=run_id, caller=caller, detach=detach, cache=not no_cache)
        outcome = foreground.run(project, running)
        if existing and existing.status == "succeeded" and outcome.run and not as_json:
            terminal.message(f"Run {run_id} had already succeeded, so nothing ran. For a new run, give another --id.")
        if debug and outcome.run and outcome.run.status == "failed":
            _debug(terminal, outcome, foreground.cause, faults)  # While the project is open, and the skill loaded.
    if detach and outcome.run and outcome.run.status == "running":
        terminal.result(outcome.run.id)
        save_outputs(terminal, outcome.run, folder)
        terminal.finish(outcome.to_json(), faults)
    _finish(terminal, outcome, folder, faults, logged=() if existing else ("canary-halted",))


def resume(
    context: typer.Context,
    run_id: RunId,
    latest: Annotated[
        bool, typer.Option("--latest", help="Move the unfinished steps to today's flow and code.")
    ] = False,
    out: Out = None,
    log_format: LogOption = LogFormat.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Go on with a paused, interrupted or failed run, on its original code."""
    terminal = get_terminal(context)
    folder = find_folder(out)
    foreground = Foreground(terminal, log_format)
    with terminal.open_project(plugins=foreground.plugins) as project:
        _prepare_to_resume(terminal, project.get_run(run_id, whole=False), latest=latest)
        outcome = foreground.run(project, project.resume(run_id, latest=latest))
    _finish(terminal, outcome, folder)


def rerun(
    context: typer.Context,
    run_id: RunId,
    from_step: Annotated[
        str | None, typer.Option("--from", metavar="STEP", help="Run this step again, and all that depends on it.")
    ] = None,
    pairs: Pairs = None,
    inputs_file: InputsFile = None,
    latest: Annotated[bool, typer.Option("--latest", help="Use today's flow and code.")] = False,
    no_cache: NoCache = False,
    out: Out = None,
    log_format: LogOption = LogFormat.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Start a new run that reuses the finished steps of an earlier one, where code and inputs are unchanged."""
    terminal = get_terminal(context)
    folder = find_folder(out)
    foreground = Foreground(terminal, log_format)
    with terminal.open_project(plugins=foreground.plugins) as project:
        earlier = project.get_run(run_id, whole=False)
        flow = project.flow_of(run_id, latest=latest)
        faults = flow.faults if latest else []
        terminal.show_faults(faults)
        inputs = read_inputs(project, flow.inputs, pairs, inputs_file)
        enter_run_folder(replace(earlier, status="running"))  # Its steps may run again, however it ended.
        which = "today's" if latest else "its original"
        terminal.message(f"Rerunning run {run_id} on {which} flow and code.")
        caller = tracing.from_environment()
        running = project.rerun(run_id, inputs, from_step=from_step, latest=latest, caller=caller, cache=not no_cache)
        outcome = foreground.run(project, running)
    _finish(terminal, outcome, folder, faults, logged=_SHOWN_BEFOREHAND)


def answer(
    context: typer.Context,
    run_id: RunId,
    value: Annotated[
        str, typer.Argument(metavar="VALUE", help="Converted by the question's schema; yes or no for an approval.")
    ],
    question: Annotated[str | None, typer.Option(metavar="QID", help="Which question, if several are open.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why you say no to an approval.")] = None,
    out: Out = None,
    log_format: LogOption = LogFormat.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Answer a run's question, and go on with the run."""
    terminal = get_terminal(context)
    folder = find_folder(out)
    foreground = Foreground(terminal, log_format)
    with terminal.open_project(plugins=foreground.plugins) as project:
        asking_run = project.get_run(run_id, whole=False)
        enter_run_folder(asking_run)
        converted = read_answer(value, _answer_schema(asking_run, question))
        outcome = foreground.run(project, project.answer(run_id, converted, question=question, reason=reason))
    _finish(terminal, outcome, folder)


def cancel(context: typer.Context, run_id: RunId, as_json: JsonOption = False) -> None:
    """End a run for good, whichever process has it. Its `always` steps run."""
    terminal = get_terminal(context)
    foreground = Foreground(terminal, LogFormat.TEXT)
    with terminal.open_project(plugins=foreground.plugins) as project:
        with suppress(OSError):  # A run whose folder is gone can still be cancelled.
            os.chdir(project.get_run(run_id, whole=False).folder)
        outcome = foreground.run(project, project.cancel(run_id))
    if outcome.run and not as_json:
        for warning in outcome.run.warnings:
            terminal.message(format_warning(warning, outcome.run), colour="yellow")
        if outcome.run.status == "running":
            terminal.result(f"Run {run_id} is told to stop, but has not yet.")
        else:
            terminal.result(f"Run {run_id} is {outcome.run.status}.")
    if outcome.stopped_by:
        terminal.finish(outcome.to_json(), exit_code=outcome.exit_code)
    is_cancelled = outcome.run and outcome.run.status == "cancelled"
    terminal.finish(outcome.to_json(), exit_code=0 if is_cancelled else 1)


def _debug(
    terminal: Terminal, outcome: Outcome, cause: BaseException | None, faults: Iterable[skillpin.Fault]
) -> NoReturn:
    """Show why a run has failed, open the debugger there, and then end the command."""
    from skillpin_plugins.sdk.debugging import post_mortem

    show_outcome(terminal, outcome)
    if not post_mortem(cause):
        terminal.message("There is no frame to debug: no Python skill in this process raised that error.")
    terminal.finish(outcome.to_json(), faults, exit_code=outcome.exit_code)


def _find_run(project: skillpin.Project, run_id: str | None) -> skillpin.Run | None:
    if not run_id:
        return None
    try:
        return project.get_run(run_id, whole=False)
    except skillpin.CheckError:
        return None


def _prepare_to_resume(terminal: Terminal, run: skillpin.Run, *, latest: bool) -> None:
    """Change to the run's folder, and say on which code it is resumed."""
    enter_run_folder(run)
    if run.status not in ("succeeded", "cancelled", "running"):
        which = "today's" if latest else "its original"
        terminal.message(f"Resuming run {run.id} on {which} flow and code.")


def _answer_schema(run: skillpin.Run, question_id: str | None) -> Any:
    """Return the schema of that question, or of the first. If there is none, `Project.answer` will say so."""
    for question in run.questions:
        if question_id in (None, question["id"]):
            return question["schema"]
    return {}


def _without_warnings(outcome: Outcome, codes: Iterable[str]) -> Outcome:
    if not outcome.run:
        return outcome
    warnings = [warning for warning in outcome.run.warnings if warning["code"] not in codes]
    return replace(outcome, run=replace(outcome.run, warnings=warnings))


def _show_reused(terminal: Terminal, outcome: Outcome) -> None:
    """Say which steps did not run, since their results came from earlier runs."""
    if not outcome.run or terminal.as_json:
        return
    by_run: dict[str, list[str]] = {}
    for name, step in outcome.run.steps.items():
        if "reused_from" in step:
            by_run.setdefault(step["reused_from"], []).append(name)
    for run_id, names in list(by_run.items())[:_MAX_NAMED]:
        more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
        terminal.message(f"Reused from run {run_id}: {', '.join(names[:_MAX_NAMED])}{more}")


def _finish(
    terminal: Terminal,
    outcome: Outcome,
    folder: Path | None,
    faults: Iterable[skillpin.Fault] = (),
    *,
    logged: Iterable[str] = (),
) -> NoReturn:
    """Show the outcome, save its files in `folder`, and end the command.

    `logged` are the codes of the warnings that the log has shown.
    """
    faults = list(faults)
    _show_reused(terminal, outcome)
    show_outcome(terminal, _without_warnings(outcome, logged), already_shown=faults)
    saved = save_outputs(terminal, outcome.run, folder)
    document = outcome.to_json() | ({"saved": saved.paths} if folder else {})
    terminal.finish(document, [*faults, *saved.faults], exit_code=outcome.exit_code or int(bool(saved.faults)))
