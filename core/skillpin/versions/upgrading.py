"""`upgrade`: moves the pins that can move safely, and the lock with them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from skillpin.disk.atomic_write import editing
from skillpin.errors import CheckError
from skillpin.execution.canaries import Canary
from skillpin.faults import Fault, choices, has_errors, in_order
from skillpin.flows.flow import Flow
from skillpin.flows.plan import BoundSkill, Plan
from skillpin.packs.lock import Lock, LockedSnapshot, read_lock, short_hashes
from skillpin.packs.pack import Skill
from skillpin.packs.snapshot import differences
from skillpin.pins import Pin, version_key
from skillpin.versions import implementations
from skillpin.versions.holding import held_back
from skillpin.versions.library_locking import (
    describe_moves,
    judge_drift,
    move_json,
    moves_of,
    moves_reaching,
    tolerating_drift,
    with_libraries,
)
from skillpin.versions.locking import breaking_changes, compile_flows, save, skills_reached
from skillpin.versions.moves import FlowMoves, read_share
from skillpin.versions.report import Report
from skillpin.versions.usage import obstacles
from skillpin.workspace.workspace import StrPath, Workspace

Json = dict[str, Any]


def upgrade(
    workspace: Workspace,
    pack: str | None,
    only: StrPath | None,
    dry_run: bool,
    *,
    canary: str | float | None,
    canaries_of: Callable[[Flow], list[Canary]],
) -> Report:
    """Move the pins of one `pack` or of all, in `only` one flow or in all. With `dry_run`, write nothing.

    With a `canary` share, write canaries in place of moving the pins. `canaries_of` says how a flow's stand.
    """
    share = None if canary is None else read_share(canary)
    with nullcontext() if dry_run else editing(workspace.store.state_folder):
        old = read_lock(workspace.root)
        _refresh_isolated(workspace, old, pack)
        workspace = tolerating_drift(workspace)
        before = workspace.under(old)
        flows, faults = compile_flows(before, {}, load=False)
        if unsynced := [fault for fault in faults if fault.code in ("not-synced", "store-changed")]:
            raise CheckError(unsynced)  # Without the old code there is no telling what is safe.

        # A pin that keeps its version gets the installed code once it is unlocked, unless another flow needs it as is.
        chosen = _chosen_flows(before, flows, only)
        other_users = _users({path: flow for path, flow in flows.items() if path not in chosen})
        unlocked = [pin for pin in _pins_with_newer_code(workspace, old, pack) if pin not in other_users]
        # Nor does a release reach the stable pins that way while it is on trial, or after it has failed that.
        halted = {path: [each for each in canaries_of(flow) if each.is_halted] for path, flow in chosen.items()}
        kept = {each.stable for of_flow in halted.values() for each in of_flow}
        unlocked = [] if share is not None else [pin for pin in unlocked if str(pin) not in kept]
        stable = [pin for pin in old.pins if share is not None or str(pin) in kept]
        drift = judge_drift(old, skills_reached(chosen.values()), pack, others=other_users, stable=stable)
        ahead = workspace.under(old.without(unlocked).without_libraries(drift.accepted))

        moves = [FlowMoves(ahead, path, flow, pack, share=share, halted=halted[path]) for path, flow in chosen.items()]
        contents = {flow.path: flow.content(flow.moves) for flow in moves if flow.moves}
        after, faults = compile_flows(ahead, contents)
        skills = skills_reached(after.values())

        # A flow that was already broken holds no other back, and keeps its entries in the lock.
        was_valid = [path for path, flow in flows.items() if not has_errors(flow.faults)]
        errors = list(breaking_changes(skills, old))
        errors += [fault for path in (*was_valid, *contents) for fault in after[path].faults]
        is_refused = has_errors(errors)
        if is_refused:
            new = old
        else:
            base = old if has_errors(faults) else Lock()
            new = with_libraries(base.plus(skills, old), old, skills, kept=old.libraries.keys() - drift.accepted)

        relocked = list(_relocked(old, new))
        changed = list(_code_changes(before, [skill for skill in skills if skill.pin in relocked], new))
        stayed = {pin for flow in moves for pin in flow.pins() if pin not in flow.moves} - set(relocked)
        held = [] if is_refused else list(held_back(before, sorted(stayed), other_users))
        held += [(pin, drift.held[pin]) for pin in sorted(stayed & drift.held.keys())]
        is_applied = not dry_run and not is_refused
        if is_applied:
            save(workspace, new, skills, contents)

    data = {
        "applied": is_applied,
        "flows": [flow.to_json() for flow in moves],
        "pins": sorted({str(pin) for flow in moves for pin in flow.pins()}),
        "relocked": [_describe_relock(pin, old, new) for pin in relocked],
        "changed": changed,
        "libraries": describe_moves(old, new),
        "held": [{"pin": str(pin), "reason": reason} for pin, reason in held],
    }
    notes = [fault for fault in faults if fault.code != "deprecated"]
    notes += _pins_inside_packs(ahead, [flow for path, flow in after.items() if path in chosen], pack)
    return Report(data, in_order([*errors, *(note.as_warning() for note in notes if note not in errors)]))


def _refresh_isolated(workspace: Workspace, old: Lock, pack: str | None) -> None:
    """Resolve the requirements of isolated packs anew. Nobody can `pip install -U` such a pack."""
    known = sorted({*workspace.registry.found, *(pin.pack for pin in old.pins)})
    if pack and pack not in known:
        raise CheckError(Fault("unknown-pack", f'there is no pack "{pack}"', choices("Packs at hand", pack, known)))
    for name, requirement in workspace.settings.isolated.items():
        if pack in (None, name):
            workspace.store.environments_for(name).install(name, requirement, refresh=True)


def _chosen_flows(workspace: Workspace, flows: dict[Path, Flow], only: StrPath | None) -> dict[Path, Flow]:
    path = workspace.flow_file(Path(only)) if only else None
    if not path:
        return flows
    return {path: flows.get(path) or workspace.flow(path, load=False)}


def _users(flows: Mapping[Path, Flow]) -> dict[Pin, list[Path]]:
    """Return, for each pin, the flows that reach it."""
    users: dict[Pin, list[Path]] = {}
    for path, flow in flows.items():
        for pin in {skill.pin for skill in flow.skills}:
            users.setdefault(pin, []).append(path)
    return users


def _pins_with_newer_code(workspace: Workspace, old: Lock, pack: str | None) -> Iterator[Pin]:
    """Yield the locked pins that an installed release offers too, if that release is not older than the locked one."""
    for pin, entry in old.pins.items():
        if entry.digest and pack in (None, pin.pack):
            locked_version = version_key(old.snapshots[entry.digest].version)
            releases = workspace.registry.packs(pin.pack, "released")
            if any(pin in release.skills and version_key(release.version) >= locked_version for release in releases):
                yield pin


def _pins_inside_packs(workspace: Workspace, flows: Iterable[Flow], pack: str | None) -> Iterator[Fault]:
    """Report the old pins in the `flow:` skills of working packs. They are not moved: that would change the pack."""
    skills = {bound.skill: bound for flow in flows for bound in flow.plan.bound}
    for bound in skills.values():
        if bound.plan and bound.skill.pack.source.origin == "working":
            yield from _old_pins_in(workspace, bound, bound.plan, pack)


def _old_pins_in(workspace: Workspace, owner: BoundSkill, plan: Plan, pack: str | None) -> Iterator[Fault]:
    for call in (call for planned in plan.steps.values() for call in planned.calls()):
        pin = call.bound.skill.pin
        if not call.use.pin or pack not in (None, pin.pack) or pin.pack == owner.skill.pin.pack:
            continue
        target = workspace.registry.newest(pin._replace(version=""))
        if version_key(target.version) <= version_key(pin.version):
            continue
        reasons = dict.fromkeys(why for _, why in obstacles(plan, workspace.skill(str(target)), pin.version))
        hint = "It can move. That changes the pack, so edit it yourself."
        if reasons:
            hint = f"It cannot move: {'; '.join(reasons)}."
        yield call.use.pin.fault("pin-in-pack", f"{owner.pin} uses {pin}, and {target} is at hand", hint)


def _snapshot_of(lock: Lock, pin: Pin) -> LockedSnapshot:
    return lock.snapshots[lock.pins[pin].digest or ""]


def _relocked(old: Lock, new: Lock) -> Iterator[Pin]:
    """Yield the pins that keep their version, and get another snapshot or other libraries."""
    for pin in sorted(old.pins.keys() & new.pins.keys()):
        if old.pins[pin].digest and new.pins[pin].digest:
            before, after = _snapshot_of(old, pin), _snapshot_of(new, pin)
            if (before.digest, before.libraries) != (after.digest, after.libraries) or moves_of(pin, old, new):
                yield pin


def _describe_relock(pin: Pin, old: Lock, new: Lock) -> Json:
    row: Json = {"pin": str(pin), "from": _snapshot_of(old, pin).version, "to": _snapshot_of(new, pin).version}
    if moves := moves_of(pin, old, new):
        row["libraries"] = [move_json(move) for move in moves]
    return row


def _code_changes(workspace: Workspace, relocked: Iterable[Skill], new: Lock) -> Iterator[Json]:
    """Describe each of these skills that runs other code than the workspace's lock holds under the same pin."""
    for skill in sorted(relocked, key=lambda skill: skill.pin):
        locked = _snapshot_of(workspace.registry.lock, skill.pin)
        try:
            old = workspace.registry.locked_pack(locked, Fault).skills[skill.pin]
            difference = implementations.compare(old, skill)
        except (CheckError, KeyError):  # Of a working pack's old code, another checkout has only the lock's hashes.
            difference = implementations.Difference(possible=differences(locked.files, short_hashes(skill.pack.files)))
        if locked.libraries is None:  # Those of an isolated pack have been compared with its code.
            moves = moves_reaching(skill, moves_of(skill.pin, workspace.registry.lock, new))
            difference.known += [f"the library {move}" for move in moves]
        if difference:
            message = difference.in_words(f"the code under {skill.pin}")
            yield {"pin": str(skill.pin), "certain": bool(difference.known), "message": message}
