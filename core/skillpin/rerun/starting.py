"""Turns a stored run into a new one, with its offer and its warnings."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from skillpin.errors import CheckError, SkillError
from skillpin.execution.canaries import standing
from skillpin.execution.runner import NewRun, Runner
from skillpin.faults import Fault, choices
from skillpin.files.finding import hashes_in
from skillpin.flows.flow import Flow
from skillpin.journal.offers import OfferJson, encode_offer
from skillpin.journal.reader import StoredRun
from skillpin.journal.waiting import retry
from skillpin.records import Json
from skillpin.rerun.earlier import EarlierRun
from skillpin.rerun.planning import Planner
from skillpin.rerun.target import Target
from skillpin.state import RunWarning
from skillpin.stored_flows import drift_warnings, latest_flow, original_flow
from skillpin.workspace.workspace import Workspace

_LOG = logging.getLogger("skillpin.rerun")


def flow_to_rerun(workspace: Workspace, stored: StoredRun, *, latest: bool) -> Flow:
    """Return a run's flow as it was or, with `latest`, as it is today. Raises `CheckError`."""
    if latest:
        return latest_flow(workspace, stored)
    try:
        return original_flow(workspace, stored)
    except CheckError as error:
        missing = [fault for fault in error.faults if fault.code == "not-synced"]
        if not missing:
            raise
    message = f"the code that run {stored.id} used is gone: {missing[0].message}"
    hint = (
        "Rerun it with --latest, which still reuses the steps whose code is unchanged. "
        "`gc` keeps the code of a run that has succeeded only while the lock names it."
    )
    raise CheckError(Fault("code-gone", message, hint))


async def prepare_rerun(
    workspace: Workspace,
    runner: Runner,
    run_id: str,
    given: Mapping[str, Any],
    *,
    from_step: str | None,
    latest: bool,
    caller: Json | None,
) -> NewRun:
    """Return the rerun of a run, ready to start. Raises `CheckError`."""
    earlier = await retry(EarlierRun, runner.journal, run_id)
    flow = flow_to_rerun(workspace, earlier.stored, latest=latest)
    flow, of_halted = await _heed_halts(runner, flow, is_latest=latest)
    kept = {name: value for name, value in earlier.stored.inputs.items() if name in flow.inputs.names}
    new = await runner.prepare(flow, {**kept, **given}, None, caller)

    await _share_files(runner, earlier, new)

    target = _target(new.flow, from_step)
    planner = Planner(earlier, new.flow, target)
    await asyncio.to_thread(planner.plan, new.run.inputs)
    if target and not target.is_found:
        hint = choices("It has", target.text, new.flow.graph()) + " Below one, write a.b or a[3]."
        raise CheckError(Fault("unknown-step", f'{new.flow.name} has no step "{from_step}" to rerun from', hint))

    general = _general_warnings(workspace, earlier, flow, latest)
    warnings = runner.secrets.mask([*general, *of_halted, *planner.repeats.warnings()])
    offer_hash, offer = encode_offer(_offer(earlier, new.flow, planner))
    new.offered = {**earlier.blobs, offer_hash: offer}
    new.state["rerun"] = {"of": run_id, "offer": offer_hash, "warnings": warnings}
    if target:
        new.state["cache"] = "refresh"
    return new


def log_warnings(new: NewRun) -> None:
    """Log the warnings of a rerun that is about to start."""
    for warning in new.state["rerun"]["warnings"]:
        step = f'step "{warning["step"]}": ' if warning["step"] else ""
        _LOG.warning("[%s] %s%s", warning["code"], step, warning["message"])


async def _share_files(runner: Runner, earlier: EarlierRun, new: NewRun) -> None:
    """Let the new run have the files of the earlier one, whose results it may reuse."""
    columns = [column for row in earlier.steps.rows.values() for column in (row.inputs, row.outputs) if column]
    hashes = {sha256 for text in (*map(str.encode, columns), *earlier.blobs.values()) for sha256 in hashes_in(text)}
    if hashes:
        files = runner.journal.files_of(earlier.stored.id, earlier.stored.started)
        try:
            await asyncio.to_thread(files.share, hashes, runner.journal.files_of(new.run.id, new.run.started).holder)
        except SkillError as error:
            raise CheckError(Fault(error.code, error.message, "The run has not started.")) from None


async def _heed_halts(runner: Runner, flow: Flow, *, is_latest: bool) -> tuple[Flow, list[RunWarning]]:
    """Warn of each canary that the earlier run took and that has halted. On today's code, take the stable pin."""
    taken = {planned.name: planned for planned in flow.canaries if planned.name in (flow.arms or ())}
    if taken and runner.refresh_failures:
        await runner.refresh_failures()
    warnings: list[RunWarning] = []
    for name, planned in list(taken.items()):
        canary = await retry(standing, runner.journal.storage, flow.name, planned)
        if not canary.is_halted:
            continue
        if is_latest:
            del taken[name]
            message = f"{canary}. This run takes {canary.stable}"
        else:
            message = f"{canary}. This run takes it all the same. With --latest it would take {canary.stable}"
        warnings.append({"step": None, "code": "canary-halted", "message": message})
    return flow.with_arms(taken), warnings


def _target(flow: Flow, text: str | None) -> Target | None:
    """Return what `--from` names. A `flow:` skill or a Python flow is one outer step, which need not be written."""
    if text is None:
        return None
    outer = flow.plan.sole
    is_outer_step = flow.function or (flow.skill and flow.skill.kind == "flow")
    if outer and is_outer_step and text.partition(".")[0] != outer:
        return Target(f"{outer}.{text}")
    return Target(text)


def _general_warnings(workspace: Workspace, earlier: EarlierRun, flow: Flow, is_latest: bool) -> list[RunWarning]:
    stored = earlier.stored
    warnings = drift_warnings(workspace, stored, flow) if not is_latest else []
    if stored.is_on_engine:  # It has no folder.
        warnings = [warning for warning in warnings if warning["code"] != "other-folder"]
    if earlier.status in ("paused", "interrupted"):
        message = (
            f"run {stored.id} is still {earlier.status}. If it goes on too, its remaining steps run twice. "
            f"End it with `skillpin cancel {stored.id}`"
        )
        warnings.append({"step": None, "code": "still-open", "message": message})
    return warnings


def _offer(earlier: EarlierRun, flow: Flow, planner: Planner) -> OfferJson:
    """Return the offer. Its copies name the new run's snapshots, since its program knows no others."""
    in_use = {(bound.pin, bound.skill.pack.digest) for bound in flow.plan.bound}
    digests = dict(sorted(in_use))
    steps = []
    for row in earlier.steps.starting(""):
        digest = row.digest if (row.uses, row.digest) in in_use else digests.get(row.uses, row.digest)
        steps.append(earlier.copy_of(row)._replace(digest=digest))
    return {
        "run": earlier.stored.id,
        "steps": [list(row) for row in steps],
        "blobs": list(earlier.blobs),
        "questions": [list(row) for row in earlier.answers()],
        "reusable": planner.reusable,
        "effects": sorted(planner.effects),
        "begun": sorted(earlier.begun()),
    }
