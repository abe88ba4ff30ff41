"""Finds how far each pin of a Python flow can move, and rewrites its `use` in the flow's file and in its helpers."""

import codecs
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import shown_path
from skillpin.flows.definition import Step
from skillpin.flows.python_keys import CANARY_REMEDY
from skillpin.packs.changes import approval_changes, changes, contract_of, effect_changes
from skillpin.pins import Pin, is_version
from skillpin.versions.moves import FlowMoves, Reason
from skillpin.yaml.nodes import Node

_NO_CANARY = f"a `use` cannot have a canary. `upgrade` without --canary moves it. {CANARY_REMEDY.removesuffix('.')}"
_IN_PARTS = "its version is not written in one piece. Edit it yourself"
_MAY_RELY = "and the flow's Python may rely on that. Move the pin yourself: with `skillpin stubs`, mypy shows where"


class PythonMoves(FlowMoves):
    """`FlowMoves` for a Python flow. What its code does with a result is not known, so any break holds a pin back."""

    def _find_places(self) -> dict[Pin, list[Node]]:
        assert self._flow.function
        places: dict[Pin, list[Node]] = {}
        for site in self._flow.function.skill.calls.sites:
            for node in site.pins():
                pin = Pin.parse(node.text)
                if pin and is_version(pin.version) and self._pack in (None, pin.pack):
                    places.setdefault(pin, []).append(node)
        return places

    def _steps_using(self, pin: Pin) -> list[Step]:
        return []

    def _reasons_against(self, pin: Pin, target: Pin) -> list[Reason]:
        if self._share is not None:
            return [self._reason(pin, _NO_CANARY)]
        if not all(f"@{pin.version}" in _rest_of_line(node) for node in self._places[pin]):
            return [self._reason(pin, _IN_PARTS)]
        try:
            reasons = [self._reason(pin, f"{message}, {_MAY_RELY}") for message in self._breaks(pin, target)]
        except CheckError as error:
            return [self._reason(pin, error.faults[-1].message)]
        return reasons or self._errors_after({**self.moves, pin: target}, ignoring=self._known_faults)

    def _breaks(self, pin: Pin, target: Pin) -> Iterator[str]:
        new = self._workspace.skill(str(target))
        for old in (skill for skill in self._flow.resolved if skill.pin == pin):
            found = [
                *effect_changes(old.stated_effects, new.stated_effects),
                *approval_changes(old, new),
                *changes(contract_of(old), contract_of(new)),
            ]
            yield from (change.message for change in found if change.may_break)

    def _reason(self, pin: Pin, message: str) -> Reason:
        node = self._places[pin][0]
        if node.document.path == self.path:
            return Reason(node.line, message)
        return Reason(None, f"{shown_path(node.document.path)}:{node.line}: {message}")

    def files_of(self, pin: Pin) -> Collection[Path]:
        """Return the files in which a pin is written."""
        return {node.document.path for node in self._places.get(pin, ())}

    def contents(self, moves: Mapping[Pin, Pin], *, is_promoted: bool = False) -> dict[Path, bytes]:
        """Return the files that these moves change. Only the versions do: comments, layout, line ends and BOM stay."""
        files = self._flow.files
        assert files
        edits = [(node, pin, target) for pin, target in moves.items() for node in self._places[pin]]
        contents: dict[Path, bytes] = {}
        for node, pin, target in sorted(edits, key=lambda edit: -edit[0].column):  # So that the columns hold.
            path = node.document.path
            content = contents.get(path) or files.contents[path.relative_to(files.root).as_posix()]
            mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
            lines = content.removeprefix(mark).splitlines(keepends=True)
            line = lines[node.line - 1].decode()
            rest = line[node.column - 1 :].replace(f"@{pin.version}", f"@{target.version}", 1)
            lines[node.line - 1] = (line[: node.column - 1] + rest).encode()
            contents[path] = mark + b"".join(lines)
        return contents


def _rest_of_line(node: Node) -> str:
    return node.document.lines[node.line - 1][node.column - 1 :]
