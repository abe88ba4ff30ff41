"""Works out what an upgrade would change in the flow files and in the lock. It writes nothing."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.execution.canaries import Canary
from skillpin.faults import Fault, has_errors, shown_path
from skillpin.flows.flow import Flow
from skillpin.packs.lock import Lock, LockedSnapshot
from skillpin.packs.pack import Skill
from skillpin.pins import Pin, version_key
from skillpin.versions.library_locking import judge_drift, moves_of, with_libraries
from skillpin.versions.locking import breaking_changes, compile_flows, skills_reached
from skillpin.versions.moves import FlowMoves
from skillpin.versions.python_moves import PythonMoves
from skillpin.workspace.workspace import StrPath, Workspace

# For a flow file and a pin that it reaches, why that pin must stay as it is.
Vetoes = Mapping[tuple[Path, Pin], str]


@dataclass(frozen=True)
class Proposal:
    """What an upgrade would do.

    Attributes:
        old: The lock as it is.
        new: The lock afterwards.
        ahead: The workspace in which the pins that get newer code are unlocked.
        moves: For each chosen flow, how its pins move.
        contents: The new content of the files that change.
        flows: All the flows afterwards.
        faults: Their faults.
        errors: The faults that the upgrade would be to blame for. An error among them refuses it.
        held: For pins that keep their libraries or their code, the reason.
    """

    old: Lock
    new: Lock
    ahead: Workspace
    moves: dict[Path, FlowMoves]
    contents: dict[Path, bytes]
    flows: dict[Path, Flow]
    faults: list[Fault]
    errors: list[Fault]
    held: dict[Pin, str]

    @property
    def is_refused(self) -> bool:
        """Whether it cannot be applied."""
        return has_errors(self.errors)

    @cached_property
    def skills(self) -> list[Skill]:
        """One skill for each pin that the flows reach afterwards."""
        return skills_reached(self.flows.values())

    @cached_property
    def relocked(self) -> list[Pin]:
        """The pins that keep their version, and get another snapshot or other libraries."""
        shared = sorted(self.old.pins.keys() & self.new.pins.keys())
        return [pin for pin in shared if self.old.pins[pin].digest and self._gets_other_code(pin)]

    def _gets_other_code(self, pin: Pin) -> bool:
        before, after = snapshot_of(self.old, pin), snapshot_of(self.new, pin)
        is_same_snapshot = (before.digest, before.libraries) == (after.digest, after.libraries)
        return not is_same_snapshot or bool(moves_of(pin, self.old, self.new))

    def changing_pins(self, path: Path) -> list[Pin]:
        """Return the pins of a flow that move, and those that it reaches which get other code."""
        moved = self.moves[path].moves if path in self.moves else {}
        reached = {skill.pin for skill in self.flows[path].skills}
        return list(dict.fromkeys([*moved, *(pin for pin in self.relocked if pin in reached)]))

    def promoted_flow(self, path: Path) -> Flow:
        """Return a flow as it runs once its pins have moved, even if they are to get canaries first."""
        moves = self.moves.get(path)
        return self.ahead.edited_flow(path, moves.contents(moves.moves, is_promoted=True) if moves else {})


class Proposer:
    """Proposes the upgrade of one `pack` or of all, in `only` one flow or in all. Raises `CheckError`.

    Args:
        workspace: The project, under its lock.
        share: If given, the new versions become canaries with this share.
        canaries_of: Says how a flow's canaries stand.

    Attributes:
        chosen: The flows whose pins may move.
        other_users: For each pin, the flows that reach it and were not chosen.
    """

    def __init__(
        self,
        workspace: Workspace,
        pack: str | None,
        only: StrPath | None,
        *,
        share: float | None,
        canaries_of: Callable[[Flow], list[Canary]],
    ) -> None:
        self._workspace = workspace
        self._old = workspace.registry.lock
        self._pack = pack
        self._share = share
        flows, faults = compile_flows(workspace, {}, load=False)
        if unsynced := [fault for fault in faults if fault.code in ("not-synced", "store-changed")]:
            raise CheckError(unsynced)  # Without the old code there is no telling what is safe.
        self._valid = [path for path, flow in flows.items() if not has_errors(flow.faults)]
        self.chosen = _chosen_flows(workspace, flows, only)
        self.other_users = _users({path: flow for path, flow in flows.items() if path not in self.chosen})
        self._importers: dict[Path, list[Path]] = {}  # By file, the Python flows that it is a part of.
        for path, flow in {**flows, **self.chosen}.items():
            for file in (path, *flow.helpers) if flow.files else ():
                self._importers.setdefault(file, []).append(path)
        self._halted = {
            path: [canary for canary in canaries_of(flow) if canary.is_halted] for path, flow in self.chosen.items()
        }

    def propose(self, vetoes: Vetoes) -> Proposal:
        """Return the upgrade in which every pin moves that can, but for the vetoed ones."""
        old = self._old
        stable = self._stable_pins()
        vetoed = {pin: reason for (_, pin), reason in vetoes.items() if pin in old.pins}
        # A pin that keeps its version gets the installed code once it is unlocked, unless another flow needs it as is.
        staying = {*self.other_users, *stable, *vetoed}
        unlocked = [pin for pin in self._pins_with_newer_code() if pin not in staying]
        chosen_skills = skills_reached(self.chosen.values())
        drift = judge_drift(old, chosen_skills, self._pack, others=self.other_users, stable=stable)
        accepted = drift.accepted - {old.pins[pin].digest for pin in vetoed}
        ahead = self._workspace.under(old.without(unlocked).without_libraries(accepted))

        moves = {path: self._moves_of(ahead, path, vetoes) for path in self.chosen}
        self._hold_shared_pins(moves)
        contents = {file: content for flow in moves.values() for file, content in flow.contents(flow.moves).items()}
        moved = [path for path, flow in moves.items() if flow.moves]
        flows, faults = compile_flows(ahead, contents, also=moved)
        skills = skills_reached(flows.values())

        # A flow that was already broken holds no other back, and keeps its entries in the lock.
        errors = list(breaking_changes(skills, old))
        errors += [fault for path in (*self._valid, *moved) for fault in flows[path].faults]
        new = old
        if not has_errors(errors):
            base = old if has_errors(faults) else Lock()
            new = with_libraries(base.plus(skills, old), old, skills, kept=old.libraries.keys() - accepted)
        blocked = {pin for flow in moves.values() for pin in flow.blocked}
        held = drift.held | {pin: reason for pin, reason in vetoed.items() if pin not in blocked}
        return Proposal(old, new, ahead, moves, contents, flows, faults, errors, held)

    def _stable_pins(self) -> list[Pin]:
        """Return the pins that no release may reach, since it is to be on trial or has failed that."""
        behind_halted = {canary.stable for of_flow in self._halted.values() for canary in of_flow}
        return [pin for pin in self._old.pins if self._share is not None or str(pin) in behind_halted]

    def _moves_of(self, ahead: Workspace, path: Path, vetoes: Vetoes) -> FlowMoves:
        flow = self.chosen[path]
        moves = (PythonMoves if flow.files else FlowMoves)(
            ahead, path, flow, self._pack, share=self._share, halted=self._halted[path]
        )
        for pin in list(moves.moves):
            if (path, pin) in vetoes:
                moves.block(pin, vetoes[path, pin])
        return moves

    def _hold_shared_pins(self, moves: Mapping[Path, FlowMoves]) -> None:
        """Hold back a pin in a file that several Python flows import, unless it moves alike for all of them."""
        is_settled = False
        while not is_settled:
            is_settled = True
            for flow in moves.values():
                for pin, target in list(flow.moves.items()):
                    sharing = (other for file in flow.files_of(pin) for other in self._importers.get(file, ()))
                    others = [path for path in sharing if path not in moves or moves[path].moves.get(pin) != target]
                    if others:
                        flow.block(
                            pin, f"it is written in a file that {shown_path(others[0])} has too, and stays there"
                        )
                        is_settled = False

    def _pins_with_newer_code(self) -> Iterator[Pin]:
        """Yield the locked pins that an installed release offers too, if that is not older than the locked one."""
        for pin, entry in self._old.pins.items():
            if entry.digest and self._pack in (None, pin.pack):
                locked = version_key(self._old.snapshots[entry.digest].version)
                releases = self._workspace.registry.packs(pin.pack, "released")
                if any(pin in release.skills and version_key(release.version) >= locked for release in releases):
                    yield pin


def snapshot_of(lock: Lock, pin: Pin) -> LockedSnapshot:
    """Return the snapshot that a pin is locked to."""
    return lock.snapshots[lock.pins[pin].digest or ""]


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
