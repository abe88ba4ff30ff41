"""`upgrade`: moves the pins that can move safely, and the lock with them."""

import codecs
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillpin.disk.atomic_write import editing
from skillpin.errors import CheckError
from skillpin.faults import Fault, choices, has_errors, in_order, shown_path
from skillpin.flows.flow import Flow
from skillpin.packs.lock import Kept, Lock, read_lock, short_hashes
from skillpin.packs.pack import Skill
from skillpin.packs.snapshot import differences
from skillpin.pins import Pin, is_version, version_key
from skillpin.versions import implementations
from skillpin.versions.holding import held_back
from skillpin.versions.locking import broken_promises, plan_all, reached, save
from skillpin.versions.report import Report
from skillpin.versions.usage import obstacles
from skillpin.workspace.workspace import StrPath, Workspace
from skillpin.yaml.nodes import Node

Json = dict[str, Any]


def upgrade(workspace: Workspace, pack: str | None, only: StrPath | None, dry_run: bool) -> Report:
    with nullcontext() if dry_run else editing(workspace.store.home):
        old = read_lock(workspace.root)
        _refresh_isolated(workspace, old, pack)
        flows, faults = plan_all(workspace.under(old), {}, load=False)
        if unsynced := [fault for fault in faults if fault.code in ("not-synced", "store-changed")]:
            raise CheckError(unsynced)  # Without the old code there is no telling what is safe.
        chosen = _chosen(workspace.under(old), flows, only)
        others = _users({path: flow for path, flow in flows.items() if path not in chosen})
        ahead = workspace.under(old.without(pin for pin in _newer_code(workspace, old, pack) if pin not in others))
        moves = [_FlowMoves(ahead, path, flow, pack) for path, flow in chosen.items()]
        contents = {each.path: each.content(each.moves) for each in moves if each.moves}
        after, faults = plan_all(ahead, contents)
        skills = reached(after.values())
        # A flow that was already broken holds no other back, and keeps its entries in the lock.
        was_sound = [path for path, flow in flows.items() if not has_errors(flow.faults)]
        errors = [
            *broken_promises(skills, old),
            *(fault for path in (*was_sound, *contents) for fault in after[path].faults),
        ]
        new = (old if has_errors(faults) else Lock()).plus(skills, old) if not has_errors(errors) else old
        relocked = list(_relocked(old, new))
        changed = list(_changed(workspace.under(old), [skill for skill in skills if skill.pin in relocked]))
        stayed = {pin for each in moves for pin in each.pins() if pin not in each.moves} - set(relocked)
        held = [] if has_errors(errors) else list(held_back(workspace.under(old), sorted(stayed), others))
        if not dry_run and not has_errors(errors):
            save(workspace, new, skills, contents)
    data = {
        "applied": not dry_run and not has_errors(errors),
        "flows": [each.to_json() for each in moves],
        "pins": sorted({str(pin) for each in moves for pin in each.pins()}),
        "relocked": [
            {"pin": str(pin), "from": _kept(old, pin).version, "to": _kept(new, pin).version} for pin in relocked
        ],
        "changed": changed,
        "held": [{"pin": str(pin), "reason": reason} for pin, reason in held],
    }
    left = [fault for fault in faults if fault.code != "deprecated"]
    left += _inside_packs(ahead, [flow for path, flow in after.items() if path in chosen], pack)
    return Report(data, in_order([*errors, *(each.as_warning() for each in left if each not in errors)]))


def _refresh_isolated(workspace: Workspace, old: Lock, pack: str | None) -> None:
    """Nobody can `pip install -U` an isolated pack, so this is when its requirement is resolved anew."""
    known = sorted({*workspace.registry.found, *(pin.pack for pin in old.pins)})
    if pack and pack not in known:
        raise CheckError(Fault("unknown-pack", f'there is no pack "{pack}"', choices("Packs at hand", pack, known)))
    for name, requirement in workspace.settings.isolated.items():
        if pack in (None, name):
            workspace.store.environments_for(name).install(name, requirement, refresh=True)


def _chosen(workspace: Workspace, flows: dict[Path, Flow], only: StrPath | None) -> dict[Path, Flow]:
    path = only and workspace.flow_file(Path(only))
    return {Path(path): flows.get(Path(path)) or workspace.flow(path, load=False)} if path else flows


def _users(flows: Mapping[Path, Flow]) -> dict[Pin, list[Path]]:
    """Find, for each pin, the flows that reach it."""
    users: dict[Pin, list[Path]] = {}
    for path, flow in flows.items():
        for pin in {skill.pin for skill in flow.skills}:
            users.setdefault(pin, []).append(path)
    return users


def _newer_code(workspace: Workspace, old: Lock, pack: str | None) -> Iterator[Pin]:
    """The locked pins that an installed release offers too, at a version that is not older."""
    for pin, entry in old.pins.items():
        if entry.digest and pack in (None, pin.pack):
            floor = version_key(old.snapshots[entry.digest].version)
            if any(
                pin in each.skills and version_key(each.version) >= floor
                for each in workspace.registry.packs(pin.pack, "released")
            ):
                yield pin


def _inside_packs(workspace: Workspace, flows: Iterable[Flow], pack: str | None) -> Iterator[Fault]:
    """The pins in a working pack's `flow:` skills are reported, not moved: that is a change to the pack."""
    for bound in {bound.skill: bound for flow in flows for bound in flow.plan.bound}.values():
        if bound.plan and bound.skill.pack.source.origin == "working":
            for call in (call for planned in bound.plan.steps.values() for call in planned.calls()):
                pin = call.bound.skill.pin
                target = workspace.registry.newest(pin._replace(version=""))
                if (
                    call.use.pin
                    and pack in (None, pin.pack)
                    and pin.pack != bound.skill.pin.pack
                    and version_key(target.version) > version_key(pin.version)
                ):
                    reasons = "; ".join(
                        dict.fromkeys(
                            why for _, why in obstacles(bound.plan, workspace.skill(str(target)), pin.version)
                        )
                    )
                    hint = (
                        f"It cannot move: {reasons}."
                        if reasons
                        else "It can move. That changes the pack, so edit it yourself."
                    )
                    yield call.use.pin.fault("pin-in-pack", f"{bound.pin} uses {pin}, and {target} is at hand", hint)


def _kept(lock: Lock, pin: Pin) -> Kept:
    return lock.snapshots[lock.pins[pin].digest or ""]


def _relocked(old: Lock, new: Lock) -> Iterator[Pin]:
    """Find the pins that keep their version, and get another snapshot or other libraries."""
    for pin in sorted(old.pins.keys() & new.pins.keys()):
        if old.pins[pin].digest and new.pins[pin].digest:
            before, after = _kept(old, pin), _kept(new, pin)
            if (before.digest, before.libraries) != (after.digest, after.libraries):
                yield pin


def _changed(workspace: Workspace, relocked: Iterable[Skill]) -> Iterator[Json]:
    """Say which of these skills run other code than what the workspace's lock holds under the same pin."""
    for skill in sorted(relocked, key=lambda skill: skill.pin):
        kept = _kept(workspace.registry.lock, skill.pin)
        try:
            difference = implementations.compare(workspace.registry.kept(kept, Fault).skills[skill.pin], skill)
        except (CheckError, KeyError):  # Of a working pack's old code, another checkout has only the lock's hashes.
            difference = implementations.Difference(possible=differences(kept.files, short_hashes(skill.pack.files)))
        if difference:
            message = difference.in_words(f"the code under {skill.pin}")
            yield {"pin": str(skill.pin), "certain": bool(difference.known), "message": message}


@dataclass
class _FlowMoves:
    """For each pin of one flow, the newest version that it can take, and what keeps it from a newer one."""

    workspace: Workspace
    path: Path
    flow: Flow
    pack: str | None
    moves: dict[Pin, Pin] = field(default_factory=dict)
    blocked: dict[Pin, tuple[Pin, list[tuple[int | None, str]]]] = field(default_factory=dict)
    places: dict[Pin, list[Node]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for node in dict.fromkeys(use.pin for step in self.flow.plan.definition.steps.values() for use in step.uses()):
            pin = Pin.parse(node.text) if node else None
            if node and pin and is_version(pin.version) and self.pack in (None, pin.pack):
                self.places.setdefault(pin, []).append(node)
        self._known = {(fault.code, fault.line) for fault in self.flow.faults}
        for pin in self.places:
            for target in self._candidates(pin):
                if not (reasons := self._reasons(pin, target)):
                    self.moves[pin] = target
                    break
                self.blocked.setdefault(pin, (target, reasons))
        # Pins that each would move may still leave the flow broken, by a fault that it already had.
        if self.moves and (left := self._errors(self.moves, ())):
            self.blocked |= {pin: (target, left) for pin, target in self.moves.items()}
            self.moves = {}

    def pins(self) -> set[Pin]:
        """Give the pins that the flow reaches, of the pack that was asked for."""
        reached_pins = (skill.pin for skill in self.flow.resolved if self.pack in (None, skill.pin.pack))
        return {*self.places, *reached_pins}

    def _candidates(self, pin: Pin) -> list[Pin]:
        registry, now = self.workspace.registry, version_key(pin.version)
        newer = [
            each
            for each in registry.versions(pin)
            if version_key(each) > now and (now.prerelease or not version_key(each).prerelease)
        ]
        return [target for each in reversed(newer) if not registry.is_disabled(target := pin._replace(version=each))]

    def _reasons(self, pin: Pin, target: Pin) -> list[tuple[int | None, str]]:
        try:
            found = obstacles(self.flow.plan, self.workspace.skill(str(target)), pin.version)
            reasons: list[tuple[int | None, str]] = list(dict.fromkeys((node.line, why) for node, why in found))
        except CheckError as error:
            return [(self.places[pin][0].line, error.faults[-1].message)]
        return reasons or self._errors({**self.moves, pin: target}, self._known)

    def _errors(
        self, moves: Mapping[Pin, Pin], known: Iterable[tuple[str, int | None]]
    ) -> list[tuple[int | None, str]]:
        faults = self.workspace.flow(self.path, content=self.content(moves)).faults
        errors = [fault for fault in faults if fault.severity == "error" and (fault.code, fault.line) not in known]
        here = shown_path(self.path)
        return [
            (fault.line, fault.message) if fault.file == here else (None, str(fault).partition("\n")[0])
            for fault in errors
        ]

    def content(self, moves: Mapping[Pin, Pin]) -> bytes:
        """The file with only those versions changed: its comments, layout, line ends and BOM stay."""
        text = self.flow.plan.definition.node.document.text
        edits = [(node, pin, target) for pin, target in moves.items() for node in self.places[pin]]
        for node, pin, target in sorted(edits, key=lambda edit: -edit[0].start):
            text = (
                text[: node.start]
                + text[node.start : node.end].replace(f"@{pin.version}", f"@{target.version}")
                + text[node.end :]
            )
        with self.path.open("rb") as file:
            return text.encode("utf-8-sig" if file.read(3) == codecs.BOM_UTF8 else "utf-8")

    def to_json(self) -> Json:
        def row(pin: Pin, target: Pin) -> Json:
            return {"pin": str(pin), "to": str(target), "line": self.places[pin][0].line}

        skills = {skill.pin: skill for skill in (*self.flow.resolved, *self.workspace.registry.skills())}
        final = {pin: skills.get(self.moves.get(pin, pin)) for pin in self.places}
        return {
            "file": shown_path(self.path),
            "moves": [row(pin, target) for pin, target in self.moves.items()],
            "blocked": [
                {**row(pin, target), "reasons": [{"line": line, "message": why} for line, why in reasons]}
                for pin, (target, reasons) in self.blocked.items()
            ],
            "deprecated": [
                {"pin": str(skill.pin), "line": self.places[pin][0].line, "reason": skill.deprecated}
                for pin, skill in final.items()
                if skill and skill.deprecated
            ],
        }
