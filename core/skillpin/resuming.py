"""Going on with a run that is in the journal: on which code, and what its owner should be told."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillpin.engines.client import EngineRunner
from skillpin.errors import CheckError
from skillpin.execution.inputs import admit
from skillpin.execution.ownership import BusyError, checked_answer, record_answer, request_cancel
from skillpin.execution.runner import Runner
from skillpin.faults import Fault, has_errors, listed
from skillpin.flows.flow import Flow
from skillpin.journal.reader import StoredRun, unknown_run
from skillpin.packs.discovery import installed_libraries
from skillpin.packs.lock import Lock
from skillpin.records import Json, Run
from skillpin.values import NotJsonError, freeze, is_same
from skillpin.workspace.workspace import Workspace

_CANCEL_WAIT = 30


async def resume(workspace: Workspace, runner: Runner, run_id: str, latest: bool = False, detach: bool = False) -> Run:
    stored = await _stored(runner, run_id)
    if stored.status == "cancelled":
        raise CheckError(Fault("run-cancelled", f"run {run_id} was cancelled, which is for good", "Start a new run."))
    if stored.status == "succeeded":
        return runner.history.run(run_id, whole=False)
    moved = _sound(_today(workspace, stored, load=True)) if latest else None
    if engine := _engine_of(runner, stored):
        if moved and stored.status == "running":
            raise BusyError(run_id)
        if moved:
            admit(moved, stored.inputs)
        return await engine.order(stored, {}, moved, detach)
    flow = moved or _sound(_original(workspace, stored))
    return await runner.go_on(stored, flow, [] if latest else list(_notes(workspace, stored, flow)), is_moved=latest)


async def rerun(
    workspace: Workspace, runner: Runner, stored: StoredRun, flow: Flow, given: Mapping[str, Any], detach: bool
) -> Run:
    """`run --id` with an id that is known."""
    hint = "Give another --id, or the same flow and inputs."
    if stored.flow not in (flow.name, flow.target) and not (
        flow.skill and "@" not in flow.target and stored.flow.startswith(f"{flow.target}@")
    ):
        raise CheckError(Fault("id-taken", f"run {stored.id} is a run of {stored.flow}, not of {flow.name}", hint))
    with suppress(NotJsonError):
        if is_same(freeze({**stored.program["defaults"], **given})[0], stored.inputs):
            is_over = stored.status == "cancelled"
            return (
                runner.history.run(stored.id, whole=False)
                if is_over
                else await resume(workspace, runner, stored.id, False, detach)
            )
    raise CheckError(Fault("id-taken", f"run {stored.id} was started with other inputs", hint))


async def answer(
    workspace: Workspace, runner: Runner, run_id: str, value: Any, question: str | None, who: str | None
) -> Run:
    """A run that is under way takes the answer up itself, and is returned as it is."""
    stored = await _stored(runner, run_id)
    given = checked_answer(runner.history.run(run_id, whole=False), question, value, who)
    if engine := _engine_of(runner, stored):
        return await engine.order(stored, given, detach=stored.status == "running")
    flow = _sound(_original(workspace, stored)) if stored.status == "paused" else None  # Before anything is recorded.
    if not record_answer(runner.journal, run_id, given):
        hint = f"See `skillpin runs {run_id}`."
        raise CheckError(Fault("unknown-question", "the question has just been answered", hint))
    with suppress(BusyError):
        if not runner.journal.tell_owner(run_id):
            flow = flow or _sound(_original(workspace, stored))
            return await runner.go_on(stored, flow, list(_notes(workspace, stored, flow)))
    return runner.history.run(run_id, whole=False)


async def cancel(workspace: Workspace, runner: Runner, run_id: str) -> Run:
    """Whoever owns the run winds it down: its process if that is alive, and otherwise this one."""
    stored = await _stored(runner, run_id)
    if stored.status == "succeeded":
        raise CheckError(Fault("run-ended", f"run {run_id} has already succeeded", "There is nothing to cancel."))
    if engine := _engine_of(runner, stored):
        return await engine.order(stored, {"cancel": True})
    request_cancel(runner.journal, run_id)
    runner.journal.tell_owner(run_id)
    for _ in range(_CANCEL_WAIT * 20):
        run = runner.history.run(run_id, whole=False)
        if run.status in ("succeeded", "cancelled"):
            break
        with suppress(BusyError):
            if run.status != "running":
                return await _wind_down(workspace, runner, stored)
        await asyncio.sleep(0.05)
    return run


async def _wind_down(workspace: Workspace, runner: Runner, stored: StoredRun) -> Run:
    try:
        flow = _sound(_original(workspace, stored))
    except CheckError as error:
        return await runner.go_on(
            stored, None, [_note("not-wound-down", f"no `always` step could run: {error.faults[0].message}")]
        )
    return await runner.go_on(stored, flow, [])


def _engine_of(runner: Runner, stored: StoredRun) -> EngineRunner | None:
    """A run stays where it began."""
    if "outline" not in stored.program:
        return None
    if isinstance(runner, EngineRunner):
        return runner
    raise CheckError(Fault("no-engine", f"run {stored.id} belongs to an engine", "Restore `engine` in skillpin.yaml."))


async def _stored(runner: Runner, run_id: str) -> StoredRun:
    await runner.refresh(run_id)
    if stored := runner.history.stored(run_id):
        return stored
    raise unknown_run(run_id)


def _sound(flow: Flow) -> Flow:
    if has_errors(flow.faults):
        raise CheckError(flow.faults)
    return flow


def _original(workspace: Workspace, stored: StoredRun) -> Flow:
    registry = replace(workspace.registry, lock=Lock.from_json(stored.program["lock"]), is_strict=False, is_replay=True)
    past, file = replace(workspace, registry=registry), stored.program["file"]
    return past.flow(file, content=stored.program["source"].encode()) if file else past.flow(stored.flow)


def _today(workspace: Workspace, stored: StoredRun, load: bool) -> Flow:
    """The flow's file as it is now, if it is still there; for a skill, its pin, or failing that its newest version."""
    if file := stored.program["file"]:
        return workspace.flow(
            Path(file), load=load, content=None if os.path.isfile(file) else stored.program["source"].encode()
        )
    with suppress(CheckError):
        return workspace.flow(stored.flow, load=load)
    return workspace.flow(stored.flow.partition("@")[0], load=load)


def _notes(workspace: Workspace, stored: StoredRun, original: Flow) -> Iterator[Json]:
    def code(flow: Flow) -> object:
        return flow.plan.definition.node.document.text, {(skill.pin, skill.pack.digest) for skill in flow.skills}

    try:
        is_current = code(_today(workspace, stored, load=False)) == code(original)
    except CheckError:
        is_current = False
    if not is_current:
        yield _note(
            "original-code", "the run went on with its original flow and code, although they have changed since"
        )
    packs = {
        point.dist.name.lower().replace("-", "_")
        for point in workspace.points
        if point.group == "skillpin.packs" and point.dist
    }
    packs |= {(kept.distribution or "").lower().replace("-", "_") for kept in original.registry.lock.snapshots.values()}
    now = installed_libraries()
    moved = [
        f"{name} {was} -> {now.get(name, 'none')}"
        for name, was in stored.program["libraries"].items()
        if now.get(name) != was and name not in packs
    ]
    if moved:
        yield _note("libraries-changed", f"libraries have changed since the run began: {listed(moved, 10)}")
    if os.getcwd() != stored.folder:
        yield _note("other-folder", f"the run began in {stored.folder}, and went on in {os.getcwd()}")


def _note(code: str, message: str) -> Json:
    return {"step": None, "code": code, "message": message}
