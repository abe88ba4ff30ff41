"""Finds how far each pin of one flow file can move, and rewrites the file."""

import codecs
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from skillpin.errors import CheckError
from skillpin.faults import shown_path
from skillpin.flows.flow import Flow
from skillpin.pins import Pin, is_version, version_key
from skillpin.versions.usage import obstacles
from skillpin.workspace.workspace import Workspace
from skillpin.yaml.nodes import Node


class Reason(NamedTuple):
    """Why a pin cannot move. `line` is None if the cause is in another file."""

    line: int | None
    message: str


class Blocked(NamedTuple):
    """The newest version that a pin cannot move to, and why."""

    target: Pin
    reasons: list[Reason]


class FlowMoves:
    """For each pin of one flow: the newest version that it can take, and what keeps it from a newer one.

    Args:
        pack: If given, only the pins of this pack are looked at.

    Attributes:
        moves: The new pin for each one that can move.
        blocked: The pins that cannot reach their newest version.
    """

    def __init__(self, workspace: Workspace, path: Path, flow: Flow, pack: str | None) -> None:
        self.path = path
        self.moves: dict[Pin, Pin] = {}
        self.blocked: dict[Pin, Blocked] = {}
        self._workspace = workspace
        self._flow = flow
        self._pack = pack
        self._places = self._find_places()
        self._known_faults = {(fault.code, fault.line) for fault in flow.faults}

        for pin in self._places:
            self._try_to_move(pin)
        # Pins that each could move may still leave the flow broken, by a fault that it already had.
        if self.moves and (errors := self._errors_after(self.moves, ignoring=())):
            self.blocked |= {pin: Blocked(target, errors) for pin, target in self.moves.items()}
            self.moves = {}

    def _find_places(self) -> dict[Pin, list[Node]]:
        """Return where each pin is written. A place that YAML aliases repeat is listed once."""
        places: dict[Pin, list[Node]] = {}
        steps = self._flow.plan.definition.steps.values()
        for node in dict.fromkeys(use.pin for step in steps for use in step.uses() if use.pin):
            pin = Pin.parse(node.text)
            if pin and is_version(pin.version) and self._pack in (None, pin.pack):
                places.setdefault(pin, []).append(node)
        return places

    def _try_to_move(self, pin: Pin) -> None:
        for target in self._newer_versions(pin):
            reasons = self._reasons_against(pin, target)
            if not reasons:
                self.moves[pin] = target
                return
            self.blocked.setdefault(pin, Blocked(target, reasons))

    def _newer_versions(self, pin: Pin) -> list[Pin]:
        """Return the versions to try, the newest first. Only a pre-release moves to a pre-release."""
        registry, current = self._workspace.registry, version_key(pin.version)
        targets = []
        for version in reversed(registry.versions(pin)):
            key, target = version_key(version), pin._replace(version=version)
            if key > current and (current.prerelease or not key.prerelease) and not registry.is_disabled(target):
                targets.append(target)
        return targets

    def _reasons_against(self, pin: Pin, target: Pin) -> list[Reason]:
        try:
            found = obstacles(self._flow.plan, self._workspace.skill(str(target)), pin.version)
            reasons = list(dict.fromkeys(Reason(node.line, why) for node, why in found))
        except CheckError as error:
            return [Reason(self._line_of(pin), error.faults[-1].message)]
        return reasons or self._errors_after({**self.moves, pin: target}, ignoring=self._known_faults)

    def _errors_after(self, moves: Mapping[Pin, Pin], *, ignoring: Collection[tuple[str, int | None]]) -> list[Reason]:
        """Check the flow as it would be after these moves, and return its errors. `ignoring` has codes with lines."""
        reasons = []
        for fault in self._workspace.flow(self.path, content=self.content(moves)).faults:
            if fault.severity != "error" or (fault.code, fault.line) in ignoring:
                continue
            if fault.file == shown_path(self.path):
                reasons.append(Reason(fault.line, fault.message))
            else:
                reasons.append(Reason(None, str(fault).partition("\n")[0]))
        return reasons

    def _line_of(self, pin: Pin) -> int:
        return self._places[pin][0].line

    def pins(self) -> set[Pin]:
        """Return the pins that the flow reaches, of the pack that was asked for."""
        reached = (skill.pin for skill in self._flow.resolved if self._pack in (None, skill.pin.pack))
        return {*self._places, *reached}

    def content(self, moves: Mapping[Pin, Pin]) -> bytes:
        """Return the file with only those versions changed. Its comments, layout, line ends and BOM stay."""
        text = self._flow.plan.definition.node.document.text
        edits = [(node, pin, target) for pin, target in moves.items() for node in self._places[pin]]
        for node, pin, target in sorted(edits, key=lambda edit: -edit[0].start):  # From the end, so offsets hold.
            written = text[node.start : node.end].replace(f"@{pin.version}", f"@{target.version}")
            text = text[: node.start] + written + text[node.end :]
        with self.path.open("rb") as file:
            return text.encode("utf-8-sig" if file.read(3) == codecs.BOM_UTF8 else "utf-8")

    def to_json(self) -> dict[str, Any]:
        """Return this flow's entry in `upgrade --json`."""

        def move(pin: Pin, target: Pin) -> dict[str, Any]:
            return {"pin": str(pin), "to": str(target), "line": self._line_of(pin)}

        skills = {skill.pin: skill for skill in (*self._flow.resolved, *self._workspace.registry.skills())}
        final = {pin: skills.get(self.moves.get(pin, pin)) for pin in self._places}
        return {
            "file": shown_path(self.path),
            "moves": [move(pin, target) for pin, target in self.moves.items()],
            "blocked": [
                {**move(pin, target), "reasons": [reason._asdict() for reason in reasons]}
                for pin, (target, reasons) in self.blocked.items()
            ],
            "deprecated": [
                {"pin": str(skill.pin), "line": self._line_of(pin), "reason": skill.deprecated}
                for pin, skill in final.items()
                if skill and skill.deprecated
            ],
        }
