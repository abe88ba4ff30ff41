"""Finds how far each pin of one flow file can move, and rewrites the file."""

import codecs
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from skillpin.errors import CheckError
from skillpin.execution.canaries import Canary
from skillpin.faults import Fault, shown_path
from skillpin.flows.canary import ShareError, format_share, parse_share
from skillpin.flows.definition import Step
from skillpin.flows.flow import Flow
from skillpin.pins import Pin, is_version, version_key
from skillpin.versions import rewriting
from skillpin.versions.usage import obstacles
from skillpin.workspace.workspace import Workspace
from skillpin.yaml.loader import parse_yaml
from skillpin.yaml.nodes import Node

_NO_CANARY = "a check or a fallback cannot have a canary. `upgrade` without --canary moves it"
_BY_HAND = "its canary cannot be written or removed by itself, as aliases share the step's text. Edit it yourself"


class Reason(NamedTuple):
    """Why a pin cannot move. `line` is None if the cause is in another file."""

    line: int | None
    message: str


class Blocked(NamedTuple):
    """The newest version that a pin cannot move to, and why."""

    target: Pin
    reasons: list[Reason]


def read_share(given: str | float) -> float:
    """Return the share of `--canary` as a number from 0 to 1. Raises `CheckError`."""
    try:
        return parse_share(str(given))
    except ShareError as error:
        raise CheckError(Fault("bad-value", f"--canary: {error}", error.hint)) from None


class FlowMoves:
    """For each pin of one flow: the newest version that it can take, and what keeps it from a newer one.

    A pin that has a canary moves only to that, which promotes it.

    Args:
        pack: If given, only the pins of this pack are looked at.
        share: If given, the steps keep their pins, and get the new ones as canaries with this share.
        halted: The flow's canaries that have halted.

    Attributes:
        moves: The new pin for each one that can move.
        blocked: The pins that cannot reach their newest version.
    """

    def __init__(
        self,
        workspace: Workspace,
        path: Path,
        flow: Flow,
        pack: str | None,
        *,
        share: float | None = None,
        halted: Iterable[Canary] = (),
    ) -> None:
        self.path = path
        self._share = share
        self._halted = {canary.uses: canary for canary in halted if canary.flow == flow.name}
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
        targets = self._newer_versions(pin)
        if on_trial := self._canaries_of(pin):
            canary, node = next(iter(on_trial.items()))
            if len(on_trial) > 1 or canary not in self._newer_versions(pin, prereleases=True):
                why = "its canaries must be one and the same newer version of it. Edit the steps yourself"
                self.blocked[pin] = Blocked(canary, [Reason(node.line, why)])
                return
            later = [target for target in targets if version_key(target.version) > version_key(canary.version)]
            targets = [canary] if self._share is None else [*later, canary]
        for target in targets:
            reasons = self._reasons_against(pin, target)
            if not reasons:
                self.moves[pin] = target
                return
            self.blocked.setdefault(pin, Blocked(target, reasons))

    def _steps_using(self, pin: Pin) -> list[Step]:
        steps = self._flow.plan.definition.steps.values()
        return [step for step in steps if step.use.pin and step.use.pin.text == str(pin)]

    def _canaries_of(self, pin: Pin) -> dict[Pin, Node]:
        """Return the canaries of the steps that use a pin, each with a place where it is written."""
        nodes = (node for step in self._steps_using(pin) if (node := _canary_pin(step)))
        return {canary: node for node in nodes if (canary := Pin.parse(node.text))}

    def _newer_versions(self, pin: Pin, *, prereleases: bool = False) -> list[Pin]:
        """Return the versions to try, the newest first. Unless asked, only a pre-release moves to a pre-release."""
        registry, current = self._workspace.registry, version_key(pin.version)
        targets = []
        for version in reversed(registry.versions(pin)):
            key, target = version_key(version), pin._replace(version=version)
            is_eligible = prereleases or current.prerelease or not key.prerelease
            if key > current and is_eligible and not registry.is_disabled(target):
                targets.append(target)
        return targets

    def _reasons_against(self, pin: Pin, target: Pin) -> list[Reason]:
        if halted := self._halted.get(str(target)):
            remedy = "Remove `canary`, or try a later release with --canary"
            return [Reason(self._canaries_of(pin).get(target, self._places[pin][0]).line, f"{halted}. {remedy}")]
        if self._share is not None and not self._steps_using(pin):
            return [Reason(self._line_of(pin), _NO_CANARY)]
        if not self._can_rewrite({**self.moves, pin: target}):
            return [Reason(self._line_of(pin), _BY_HAND)]
        # A step whose canary is the target has been checked with it, and has run on it.
        plan = self._flow.plan
        tried = {step.id for step in self._steps_using(pin) if (node := _canary_pin(step)) and node.text == str(target)}
        untried = replace(plan, steps={name: planned for name, planned in plan.steps.items() if name not in tried})
        try:
            found = obstacles(untried, self._workspace.skill(str(target)), pin.version)
            reasons = list(dict.fromkeys(Reason(node.line, why) for node, why in found))
        except CheckError as error:
            return [Reason(self._line_of(pin), error.faults[-1].message)]
        return reasons or self._errors_after({**self.moves, pin: target}, ignoring=self._known_faults)

    def _errors_after(self, moves: Mapping[Pin, Pin], *, ignoring: Collection[tuple[str, int | None]]) -> list[Reason]:
        """Check the flow as it would be after these moves, and return its errors. `ignoring` has codes with lines."""
        reasons = []
        for fault in self._workspace.edited_flow(self.path, self.contents(moves)).faults:
            if fault.severity != "error" or (fault.code, fault.line) in ignoring:
                continue
            if fault.file == shown_path(self.path):
                reasons.append(Reason(fault.line, fault.message))
            else:
                reasons.append(Reason(None, str(fault).partition("\n")[0]))
        return reasons

    def _line_of(self, pin: Pin) -> int:
        return self._places[pin][0].line

    def _lines_without_canary(self, pin: Pin) -> list[int]:
        """Return the lines at which a check or a fallback uses a pin."""
        of_steps = [step.use.pin for step in self._steps_using(pin)]
        return [node.line for node in self._places[pin] if node not in of_steps]

    def block(self, pin: Pin, reason: str) -> None:
        """Keep a pin that could move where it is."""
        self.blocked[pin] = Blocked(self.moves.pop(pin), [Reason(None, reason)])

    def pins(self) -> set[Pin]:
        """Return the pins that the flow reaches, of the pack that was asked for."""
        reached = (skill.pin for skill in self._flow.resolved if self._pack in (None, skill.pin.pack))
        return {*self._places, *reached}

    def files_of(self, pin: Pin) -> Collection[Path]:
        """Return the files in which a pin is written."""
        return [self.path] if pin in self._places else []

    def contents(self, moves: Mapping[Pin, Pin], *, is_promoted: bool = False) -> dict[Path, bytes]:
        """Return the file with only those pins or their canaries changed. Comments, layout, line ends and BOM stay.

        If they are to get canaries first, `is_promoted` gives the file as it is once they have moved.
        """
        return {self.path: self._encode(self._edits(moves, None if is_promoted else self._share))} if moves else {}

    def _edits(self, moves: Mapping[Pin, Pin], share: float | None) -> Iterator[rewriting.Edit]:
        for pin, target in moves.items():
            steps = self._steps_using(pin)
            if share is None:
                yield from (rewriting.move_pin(node, target.version) for node in self._places[pin])
                yield from (rewriting.remove_canary(step.use.node) for step in steps if step.canary)
            else:
                for step in steps:
                    yield from rewriting.set_canary(step.use.node, target, format_share(share))

    def _encode(self, edits: Iterable[rewriting.Edit]) -> bytes:
        text = rewriting.apply(self._flow.plan.definition.node.document.text, edits)
        with self.path.open("rb") as file:
            return text.encode("utf-8-sig" if file.read(3) == codecs.BOM_UTF8 else "utf-8")

    def _can_rewrite(self, moves: Mapping[Pin, Pin]) -> bool:
        """Return whether the edits give each step the canary that it should have. Aliases may carry one to others."""
        root = self._flow.plan.definition.node
        wanted = {key.text: step.plain("canary") for key, step in root.entries("steps")}
        if self._share is None and not any(wanted.values()):
            return True
        for pin, target in moves.items():
            for step in self._steps_using(pin):
                if self._share is None:
                    wanted[step.id] = None
                else:
                    wanted[step.id] = {
                        **(wanted[step.id] or {}),
                        "uses": str(target),
                        "share": format_share(self._share),
                    }
        try:
            after = parse_yaml(self.contents(moves)[self.path], self.path, [])
        except CheckError:
            return False
        return wanted == {key.text: step.plain("canary") for key, step in after.entries("steps")}

    def to_json(self) -> dict[str, Any]:
        """Return this flow's entry in `upgrade --json`."""

        def move(pin: Pin, target: Pin) -> dict[str, Any]:
            row = {"pin": str(pin), "to": str(target), "line": self._line_of(pin)}
            file = self._places[pin][0].document.path
            return row if file == self.path else {**row, "file": shown_path(file)}  # It is in a Python flow's helper.

        skills = {skill.pin: skill for skill in (*self._flow.resolved, *self._workspace.registry.skills())}
        moves, canaries = (self.moves, {}) if self._share is None else ({}, self.moves)
        final = {pin: skills.get(moves.get(pin, pin)) for pin in self._places}
        return {
            "file": shown_path(self.path),
            "moves": [move(pin, target) for pin, target in moves.items()],
            "promoted": [str(target) for pin, target in moves.items() if self._canaries_of(pin)],
            "canaries": [
                {**move(pin, target), "share": self._share, "stays_at": self._lines_without_canary(pin)}
                for pin, target in canaries.items()
            ],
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


def _canary_pin(step: Step) -> Node | None:
    return step.canary.use.pin if step.canary else None
