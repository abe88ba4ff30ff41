"""Loads the flow of a stored run, as it was or as it is today, and says what has changed since the run began."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from skillpin.errors import CheckError
from skillpin.faults import has_errors, listed
from skillpin.flows.arms import Arm, names_of
from skillpin.flows.flow import Flow, facts_of
from skillpin.journal.reader import StoredRun
from skillpin.packs.flow_files import FlowFiles
from skillpin.packs.installed import installed, normalise
from skillpin.packs.lock import Lock
from skillpin.state import RunWarning
from skillpin.workspace.workspace import Workspace

_MAX_LISTED = 10


def original_flow(workspace: Workspace, stored: StoredRun) -> Flow:
    """Return the flow that a run began with, on the code and the arms that it began with. Raises `CheckError`."""
    lock = Lock.from_json(stored.program["lock"])
    registry = replace(workspace.registry, lock=lock, is_strict=False, is_replay=True)
    original = replace(workspace, registry=registry)
    if "python" in stored.program:
        flow = original.python_flow(FlowFiles.from_json(stored.program["python"]))
    elif stored.program["file"]:
        flow = original.flow(stored.program["file"], content=stored.program["source"].encode())
    else:
        flow = original.flow(stored.flow, options=stored.program.get("use"))
    return _require_valid(flow).with_arms(names_of(stored.program.get("canaries", ())))


def latest_flow(workspace: Workspace, stored: StoredRun) -> Flow:
    """Return a run's flow as it is today, on today's code. Raises `CheckError`."""
    return with_arms_of(stored, _require_valid(_read_latest(workspace, stored, load=True)))


def with_arms_of(stored: StoredRun, flow: Flow) -> Flow:
    """Return a flow that takes the canary of each step where a stored run did, whatever their versions are now."""
    arms: list[Arm] = stored.program.get("canaries", [])
    taken = {(arm["owner"].partition("@")[0], arm["step"]) for arm in arms}
    return flow.with_arms(each.name for each in flow.canaries if (each.owner.partition("@")[0], each.step) in taken)


def drift_warnings(workspace: Workspace, stored: StoredRun, original: Flow) -> list[RunWarning]:
    """Return a warning for each thing that differs from when the run began: its code, libraries, config or folder."""
    messages = {}
    if not _is_latest(workspace, stored, original):
        messages["original-code"] = "the run went on with its original flow and code, although they have changed since"
    changes = _library_changes(workspace, stored, original)
    if changes:
        messages["libraries-changed"] = f"libraries have changed since the run began: {listed(changes, _MAX_LISTED)}"
    messages |= _provision_changes(stored, original)
    if os.getcwd() != stored.folder:
        messages["other-folder"] = f"the run began in {stored.folder}, and went on in {os.getcwd()}"
    return _as_warnings(messages)


def provision_warnings(stored: StoredRun, original: Flow) -> list[RunWarning]:
    """Return those of the `drift_warnings` that also hold on an engine."""
    return _as_warnings(_provision_changes(stored, original))


def _as_warnings(messages: dict[str, str]) -> list[RunWarning]:
    return [{"step": None, "code": code, "message": message} for code, message in messages.items()]


def _provision_changes(stored: StoredRun, original: Flow) -> dict[str, str]:
    messages = {}
    if packs := _packs_with_other("settings", stored, original):
        messages["config-changed"] = f"the config of {packs} has changed since the run began"
    if packs := _packs_with_other("lent", stored, original):
        messages["lending-changed"] = f"the resources that are lent to {packs} have changed since the run began"
    return messages


def _require_valid(flow: Flow) -> Flow:
    if has_errors(flow.faults):
        raise CheckError(flow.faults)
    return flow


def _read_latest(workspace: Workspace, stored: StoredRun, *, load: bool) -> Flow:
    """Read the flow's file, or its stored text if the file is gone. For a skill, its pin or else its newest version."""
    file = stored.program["file"]
    if "python" in stored.program and not os.path.isfile(file):
        return workspace.python_flow(FlowFiles.from_json(stored.program["python"]), load=load)
    if file:
        content = None if os.path.isfile(file) else stored.program["source"].encode()
        return workspace.flow(Path(file), load=load, content=content)
    options = stored.program.get("use")
    with suppress(CheckError):
        return workspace.flow(stored.flow, load=load, options=options)
    return workspace.flow(stored.flow.partition("@")[0], load=load, options=options)


def _is_latest(workspace: Workspace, stored: StoredRun, original: Flow) -> bool:
    try:
        files = original.files
        if files and files.path.is_file() and workspace.flow_files(files.path, {}) != files:
            return False  # So that a file which is not to run is not imported.
        return _text_and_digests(_read_latest(workspace, stored, load=False)) == _text_and_digests(original)
    except CheckError:
        return False


def _text_and_digests(flow: Flow) -> object:
    return flow.plan.definition.node.document.text, {(skill.pin, skill.pack.digest) for skill in flow.code}


def _packs_with_other(fact: Literal["settings", "lent"], stored: StoredRun, original: Flow) -> str:
    """List the packs whose skills now get other config, or other lent resources."""
    before, now = stored.program.get("skills", {}), facts_of(original.plan)
    packs = set()
    for bound in original.plan.bound:
        key = f"{bound.skill.pack.digest} {bound.pin}"
        has_needs = bound.implementation and bound.implementation.needs
        if has_needs and key in before and before[key].get(fact) != now[key].get(fact):
            packs.add(bound.skill.pack.name)
    return listed(sorted(packs), _MAX_LISTED) if packs else ""


def _library_changes(workspace: Workspace, stored: StoredRun, original: Flow) -> list[str]:
    """Describe each library whose version has changed. Packs do not count, since the run has their snapshots."""
    packs = [point.dist.name for point in workspace.points if point.group == "skillpin.packs" and point.dist]
    packs += [snapshot.distribution or "" for snapshot in original.registry.lock.snapshots.values()]
    ignored = set(map(normalise, packs))
    for locked in original.registry.lock.libraries.values():
        if locked.policy == "isolate":  # The run keeps these too.
            ignored |= locked.versions.keys()
    now = installed().in_use
    return [
        f"{name} {version} -> {now.get(normalise(name), 'none')}"
        for name, version in stored.program["libraries"].items()
        if now.get(normalise(name)) != version and normalise(name) not in ignored
    ]
