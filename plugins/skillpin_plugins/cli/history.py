"""`runs`."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.cli import completion
from skillpin_plugins.cli.running import format_error
from skillpin_plugins.cli.terminal import AsJson, table, terminal_of

_MOST_ITEMS = 10


def runs(
    context: typer.Context,
    run_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Show this run.", autocompletion=completion.run_ids)
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List the latest runs, or show the steps of one."""
    terminal = terminal_of(context)
    with terminal.project() as project:
        if run_id:
            run = project.get_run(run_id)
            terminal.result(_describe(run))
            terminal.finish(run.to_json())
        found = project.runs(limit)
    if found:
        rows = [(run.id, run.flow, run.status, _local(run.started_at), _duration(_seconds(run))) for run in found]
        terminal.result(table([("ID", "FLOW", "STATUS", "STARTED", "TOOK"), *rows]))
    elif not as_json:
        terminal.say("No runs yet. Start one with `skillpin run`.")
    left_out = ("inputs", "outputs", "steps")
    terminal.finish(
        {"runs": [{key: value for key, value in run.to_json().items() if key not in left_out} for run in found]}
    )


def _describe(run: skillpin.Run) -> str:
    facts = [("run", run.id), ("flow", run.flow), ("status", run.status), ("started", _local(run.started_at))]
    facts += [("took", _duration(_seconds(run)))] if run.ended_at else []
    facts += [(name, _brief(value)) for name, value in (("inputs", run.inputs), ("outputs", run.outputs)) if value]
    steps = table([("STEP", "STATUS", "USES", "DIGEST", "TOOK", ""), *_rows(run.steps, "")])
    notes = [f'warning[{warning["code"]}] step "{warning["step"]}": {warning["message"]}' for warning in run.warnings]
    notes += [format_error(run.error)] if run.error else []
    return "\n\n".join(filter(None, [table(facts), steps, "\n".join(notes)]))


def _rows(steps: dict[str, Any], prefix: str) -> Iterator[tuple[str, ...]]:
    for name, step in steps.items():
        items, error = step.get("items", []), step.get("error")
        note = f"[{error['code']}] {error['message']:.100}" if error else ""
        if "total" in step and not error:
            note = f"{sum(item['outputs'] is not None for item in items):,} of {step['total']:,} items"
        yield prefix + name, step["status"], step["uses"], step["digest"][:11], _duration(step.get("seconds")), note
        yield from _rows(step.get("steps", {}), f"{prefix}{name}.")
        troubled = [item for item in items if item["status"] not in ("succeeded", "skipped")][:_MOST_ITEMS]
        yield from _rows({f"[{item['index']}]": item for item in troubled}, prefix + name)


def _seconds(run: skillpin.Run) -> float | None:
    return (
        (datetime.fromisoformat(run.ended_at) - datetime.fromisoformat(run.started_at)).total_seconds()
        if run.ended_at
        else None
    )


def _duration(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _local(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else text[:199] + "…"
