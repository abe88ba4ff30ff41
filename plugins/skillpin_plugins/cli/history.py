"""The command `runs`."""

import json
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any, cast

import typer

import skillpin
from skillpin.state import Answer, StepReport
from skillpin_plugins.cli.saving import Out, find_folder, save_outputs
from skillpin_plugins.sdk import completion
from skillpin_plugins.sdk.durations import format_duration
from skillpin_plugins.sdk.outcomes import format_error, format_question, format_usage, format_warning
from skillpin_plugins.sdk.step_times import StepTimes, was_killed
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal, table

_MAX_ITEMS = 10  # Of one loop.
_MAX_GAPS = 3
_MAX_VALUE_LENGTH = 200
_NOT_LISTED = ("inputs", "outputs", "steps", "tokens", "cost", "unpriced_tokens")


def runs(
    context: typer.Context,
    run_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Show this run.", autocompletion=completion.run_ids)
    ] = None,
    flow: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this flow or skill.")] = None,
    status: Annotated[str | None, typer.Option(help="Only runs with this status.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="AGE", help="Only runs started within this time, such as 7d.")
    ] = None,
    skill: Annotated[
        str | None, typer.Option(metavar="PIN", help="Only runs that used this skill, or this version of it.")
    ] = None,
    error: Annotated[
        str | None, typer.Option(metavar="CODE", help="Only runs that failed with this code, or in which --skill did.")
    ] = None,
    had: Annotated[
        str | None,
        typer.Option(metavar="WHAT", help="Only runs with a failure, retry, fallback or rejection, as `stats` counts."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 50,
    out: Out = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest runs, or show the timeline of one."""
    terminal = get_terminal(context)
    folder = find_folder(out)
    if folder and not run_id:
        raise skillpin.CheckError(skillpin.Fault("bad-value", "--out saves the files of one run", "Give its id."))
    with terminal.open_project() as project:
        if run_id:
            run = project.get_run(run_id)
            terminal.result(_describe_run(run))
            saved = save_outputs(terminal, run, folder)
            document = run.to_json() | ({"saved": saved.paths} if folder else {})
            terminal.finish(document, saved.faults, exit_code=int(bool(saved.faults)))
        flow_name = flow
        if flow and os.path.isfile(flow):
            flow_name = project.flow(flow, check=False).name
        found = project.runs(limit, flow=flow_name, status=status, since=since, skill=skill, error=error, had=had)

    if found:
        rows = [(run.id, run.flow, _status(run), _local_time(run.started_at), _took(run)) for run in found]
        terminal.result(table([("ID", "FLOW", "STATUS", "STARTED", "TOOK"), *rows]))
    elif not as_json:
        is_filtered = flow or status or since or skill or error or had
        if is_filtered:
            terminal.message(f"The project in {project.root} has no such runs.")
        else:
            terminal.message(f"The project in {project.root} has no runs yet. Start one with `skillpin run`.")
    terminal.finish({"runs": [_summary(run) for run in found]})


def _status(run: skillpin.Run) -> str:
    return f"paused until {_local_time(run.wakes_at)}" if run.wakes_at else run.status


def _summary(run: skillpin.Run) -> dict[str, Any]:
    return {key: value for key, value in run.to_json().items() if key not in _NOT_LISTED}


def _describe_run(run: skillpin.Run) -> str:
    facts = [("run", run.id), ("flow", run.flow), ("status", _status(run)), ("started", _local_time(run.started_at))]
    if run.ended_at:
        facts.append(("took", _took(run)))
    if run.gaps:
        facts.append(("waited", _describe_gaps(run)))
    if user := (run.caller or {}).get("user"):
        facts.append(("by", str(user)))
    if usage := format_usage(run):
        facts.append(("models", usage))
    if run.inputs:
        facts.append(("inputs", _short_json(run.inputs)))
    if run.outputs:
        facts.append(("outputs", _short_json(run.outputs)))

    heading = ("STEP", "STATUS", "USES", "DIGEST", "STARTED", "TOOK", "")
    steps = table([heading, *_step_rows(run.steps, StepTimes(run), prefix="")])

    notes = [_format_answer(answer) for answer in run.answers]
    notes += [f"{question['id']}, {format_question(question, run)}" for question in run.questions]
    notes += [format_warning(warning, run) for warning in run.warnings]
    if run.error:
        notes.append(format_error(run.error, run))
    return "\n\n".join(filter(None, [table(facts), steps, "\n".join(notes)]))


def _took(run: skillpin.Run) -> str:
    took = format_duration(run.seconds)
    return f"at least {took}" if run.ended_at and was_killed(run) else took


def _describe_gaps(run: skillpin.Run) -> str:
    gaps = []
    for gap in run.gaps:
        text = f"{format_duration(gap['seconds'])} from {_local_time(gap['started_at'])}"
        gaps.append(f"at most {text} (its last record before a kill)" if "after_kill" in gap else text)
    return ", ".join(gaps if len(gaps) <= _MAX_GAPS else ["…", *gaps[-_MAX_GAPS:]])


def _format_answer(answer: Answer) -> str:
    text = f'step "{answer["step"]}": {answer["question"]} {answer["by"]} answered {_short_json(answer["answer"])}'
    return f"{text}, because: {answer['reason']}" if "reason" in answer else text


def _step_rows(steps: Mapping[str, StepReport], times: StepTimes, prefix: str) -> Iterator[tuple[str, ...]]:
    """Yield a row for each step, its attempts if it had several, the steps below it, and its troubled items."""
    for name, step in steps.items():
        path = prefix + name
        yield _row(path, times.shown(path, step))
        attempts = step.get("timeline", [])
        if len(attempts) > 1:
            for attempt in attempts:
                yield _row(f"  attempt {attempt['attempt']}", times.shown("", cast(StepReport, attempt)))
        yield from _step_rows(step.get("steps", {}), times, prefix=f"{path}.")
        troubled = [item for item in step.get("items", ()) if _had_trouble(item)]
        yield from _step_rows({f"[{item['index']}]": item for item in troubled[:_MAX_ITEMS]}, times, prefix=path)


def _had_trouble(item: StepReport) -> bool:
    return item["status"] not in ("succeeded", "skipped") or item["attempts"] > 1


def _row(name: str, step: StepReport) -> tuple[str, ...]:
    """Return the row of a step, or of one attempt, which has the same keys for these columns."""
    time_of_day = _local_time(step["started_at"])[-8:] if "started_at" in step else ""
    took = format_duration(step.get("seconds"))
    return name, step["status"], step["uses"], step["digest"][:11], time_of_day, took, "; ".join(_notes(step))


def _notes(step: StepReport) -> Iterator[str]:
    if "name" in step:
        yield step["name"]
    if "total" in step:
        done = sum(item["status"] in ("succeeded", "degraded") for item in step["items"])
        yield f"{done:,} of {step['total']:,} items"
        reused = sum("reused_from" in item for item in step["items"])
        if reused and "reused_from" not in step:
            yield f"{reused:,} reused"
    if "reused_from" in step:
        yield f"reused from {step['reused_from']}"
    error = step.get("error")
    if error:
        yield f"[{error['code']}] {error['message']:.100}"
    if "tokens" in step:
        tokens = step["tokens"]["input"] + step["tokens"]["output"]
        yield f"{step['model']}, {tokens:,} tokens"
        reason = (step["outputs"] or {}).get("reason")  # A model that judges a result gives one.
        if reason:
            yield f"{reason:.100}"
    if step["status"] == "running":
        yield from (warning["message"] for warning in step.get("warnings", ()))
    wait = cast(float | None, step.get("wait"))  # Only an attempt has it.
    if wait is not None:
        yield f"then waited {format_duration(wait)}"


def _local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _short_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    return text[: _MAX_VALUE_LENGTH - 1] + "…"
