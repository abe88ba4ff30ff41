"""`upgrade`: moves the pins that can move safely, and the lock with them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from skillpin.disk.atomic_write import editing
from skillpin.errors import CheckError
from skillpin.execution.canaries import Canary
from skillpin.faults import Fault, choices, in_order
from skillpin.flows.flow import Flow
from skillpin.flows.plan import BoundSkill, Plan
from skillpin.packs.lock import Lock, read_lock, short_hashes
from skillpin.packs.pack import Skill
from skillpin.packs.snapshot import differences
from skillpin.pins import Pin, version_key
from skillpin.versions import implementations
from skillpin.versions.holding import held_back
from skillpin.versions.library_locking import (
    describe_moves,
    move_json,
    moves_of,
    moves_reaching,
    tolerating_drift,
)
from skillpin.versions.locking import save
from skillpin.versions.moves import read_share
from skillpin.versions.proposals import Proposal, Proposer, snapshot_of
from skillpin.versions.report import Report
from skillpin.versions.usage import obstacles
from skillpin.versions.vetting import ReplayFlow, Vetter
from skillpin.workspace.workspace import StrPath, Workspace

Json = dict[str, Any]


def upgrade(
    workspace: Workspace,
    pack: str | None,
    only: StrPath | None,
    *,
    dry_run: bool,
    canary: str | float | None,
    canaries_of: Callable[[Flow], list[Canary]],
    replay: ReplayFlow | None,
    refresh: bool,
) -> Report:
    """Move the pins of one `pack` or of all, in `only` one flow or in all.

    Args:
        dry_run: Write nothing.
        canary: A share. If it is given, write canaries in place of moving the pins.
        canaries_of: Says how a flow's canaries stand.
        replay: If given, move only the pins whose flows give the same results in it.
        refresh: First resolve the requirements of isolated packs anew.
    """
    share = None if canary is None else read_share(canary)
    with nullcontext() if dry_run else editing(workspace.store.state_folder):
        old = read_lock(workspace.root)
        _require_known(workspace, old, pack)
        if refresh:
            _refresh_isolated(workspace, pack)
        before = tolerating_drift(workspace).under(old)
        proposer = Proposer(before, pack, only, share=share, canaries_of=canaries_of)
        vetter = Vetter(proposer, replay) if replay else None
        proposal = vetter.vet() if vetter else proposer.propose({})
        data = _describe(proposal, before, proposer.other_users)
        is_applied = not dry_run and not proposal.is_refused
        if is_applied:
            save(before, proposal.new, proposal.skills, proposal.contents)

    if vetter:
        data["replays"] = [report.data for report in vetter.reports.values()]
        data["held_by_replay"] = sorted({str(pin) for _, pin in vetter.vetoes})
    notes = [fault for fault in proposal.faults if fault.code != "deprecated"]
    chosen = [flow for path, flow in proposal.flows.items() if path in proposer.chosen]
    notes += _pins_inside_packs(proposal.ahead, chosen, pack)
    warnings = [note.as_warning() for note in notes if note not in proposal.errors]
    return Report({"applied": is_applied, **data}, in_order([*proposal.errors, *warnings]))


def _describe(proposal: Proposal, before: Workspace, other_users: Mapping[Pin, list[Path]]) -> Json:
    """Return what `upgrade --json` says of a proposal."""
    old, new, relocked, moves = proposal.old, proposal.new, proposal.relocked, proposal.moves.values()
    stayed = sorted({pin for flow in moves for pin in flow.pins() if pin not in flow.moves} - set(relocked))
    held = [] if proposal.is_refused else list(held_back(before, stayed, other_users))
    held += [(pin, proposal.held[pin]) for pin in stayed if pin in proposal.held]
    return {
        "flows": [flow.to_json() for flow in moves],
        "pins": sorted({str(pin) for flow in moves for pin in flow.pins()}),
        "relocked": [_describe_relock(pin, old, new) for pin in relocked],
        "changed": list(_code_changes(before, [skill for skill in proposal.skills if skill.pin in relocked], new)),
        "libraries": describe_moves(old, new),
        "held": [{"pin": str(pin), "reason": reason} for pin, reason in held],
    }


def _require_known(workspace: Workspace, old: Lock, pack: str | None) -> None:
    known = sorted({*workspace.registry.found, *(pin.pack for pin in old.pins)})
    if pack and pack not in known:
        raise CheckError(Fault("unknown-pack", f'there is no pack "{pack}"', choices("Packs at hand", pack, known)))


def _refresh_isolated(workspace: Workspace, pack: str | None) -> None:
    """Resolve the requirements of isolated packs anew. Nobody can `pip install -U` such a pack."""
    for name, requirement in workspace.settings.isolated.items():
        if pack in (None, name):
            workspace.store.environments_for(name).install(name, requirement, refresh=True)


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


def _describe_relock(pin: Pin, old: Lock, new: Lock) -> Json:
    row: Json = {"pin": str(pin), "from": snapshot_of(old, pin).version, "to": snapshot_of(new, pin).version}
    if moves := moves_of(pin, old, new):
        row["libraries"] = [move_json(move) for move in moves]
    return row


def _code_changes(workspace: Workspace, relocked: Iterable[Skill], new: Lock) -> Iterator[Json]:
    """Describe each of these skills that runs other code than the workspace's lock holds under the same pin."""
    for skill in sorted(relocked, key=lambda skill: skill.pin):
        locked = snapshot_of(workspace.registry.lock, skill.pin)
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
