"""`runs`."""

import json
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk import completion
from skillpin_plugins.sdk.durations import format_duration
from skillpin_plugins.sdk.outcomes import format_error, format_question, format_warning
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal, table

_MOST_ITEMS = 10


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
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List the latest runs, or show the timeline of one."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        if run_id:
            run = project.get_run(run_id)
            terminal.result(_describe(run))
            terminal.finish(run.to_json())
        found = project.runs(
            limit,
            flow=project.flow(flow, check=False).name if flow and os.path.isfile(flow) else flow,
            status=status,
            since=since,
        )
    if found:
        rows = [(run.id, run.flow, run.status, _local(run.started_at), format_duration(_seconds(run))) for run in found]
        terminal.result(table([("ID", "FLOW", "STATUS", "STARTED", "TOOK"), *rows]))
    elif not as_json:
        terminal.message(
            "There are no such runs." if flow or status or since else "No runs yet. Start one with `skillpin run`."
        )
    left_out = ("inputs", "outputs", "steps")
    terminal.finish(
        {"runs": [{key: value for key, value in run.to_json().items() if key not in left_out} for run in found]}
    )


def _describe(run: skillpin.Run) -> str:
    facts = [("run", run.id), ("flow", run.flow), ("status", run.status), ("started", _local(run.started_at))]
    facts += [("took", format_duration(_seconds(run)))] if run.ended_at else []
    facts += [(name, _brief(value)) for name, value in (("inputs", run.inputs), ("outputs", run.outputs)) if value]
    steps = table([("STEP", "STATUS", "USES", "DIGEST", "STARTED", "TOOK", ""), *_rows(run.steps, "")])
    notes = [
        f'step "{each["step"]}": {each["question"]} {each["by"]} answered {_brief(each["answer"])}'
        for each in run.answers
    ]
    notes += [f"{each['id']}, {format_question(each)}" for each in run.questions]
    notes += [*map(format_warning, run.warnings), *([format_error(run.error)] if run.error else [])]
    return "\n\n".join(filter(None, [table(facts), steps, "\n".join(notes)]))


def _rows(steps: dict[str, Any], prefix: str) -> Iterator[tuple[str, ...]]:
    for name, step in steps.items():
        yield _row(prefix + name, step)
        if len(step.get("timeline", ())) > 1:
            yield from (_row(f"  attempt {each['attempt']}", each) for each in step["timeline"])
        yield from _rows(step.get("steps", {}), f"{prefix}{name}.")
        troubled = [
            item
            for item in step.get("items", ())
            if item["status"] not in ("succeeded", "skipped") or item["attempts"] > 1
        ]
        yield from _rows({f"[{item['index']}]": item for item in troubled[:_MOST_ITEMS]}, prefix + name)


def _row(name: str, step: dict[str, Any]) -> tuple[str, ...]:
    """Of a step, or of one attempt."""
    error, notes = step.get("error"), []
    if "total" in step:
        notes.append(
            f"{sum(item['status'] in ('succeeded', 'degraded') for item in step['items']):,} of {step['total']:,} items"
        )
    notes += [f"[{error['code']}] {error['message']:.100}"] if error else []
    notes += [f"{step['model']}, {sum(step['tokens'].values()):,} tokens"] if "tokens" in step else []
    notes += [f"{step['outputs']['reason']:.100}"] if "tokens" in step and (step["outputs"] or {}).get("reason") else []
    notes += [each["message"] for each in step.get("warnings", ()) if step["status"] == "running"]
    notes += [f"then waited {format_duration(step['wait'])}"] if step.get("wait") is not None else []
    started = _local(step["started_at"])[-8:] if "started_at" in step else ""
    return (
        name,
        step["status"],
        step["uses"],
        step["digest"][:11],
        started,
        format_duration(step.get("seconds")),
        "; ".join(notes),
    )


def _seconds(run: skillpin.Run) -> float | None:
    return (
        (datetime.fromisoformat(run.ended_at) - datetime.fromisoformat(run.started_at)).total_seconds()
        if run.ended_at
        else None
    )


def _local(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else text[:199] + "…"
