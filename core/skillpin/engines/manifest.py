"""A flow with the definitions of its skills and none of their code: enough to plan it where no pack is installed."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from skillpin.errors import CheckError
from skillpin.faults import has_errors
from skillpin.flows.compiler import Planner
from skillpin.flows.flow import Flow
from skillpin.flows.plan import Plan
from skillpin.packs.discovery import PACK_FILES
from skillpin.packs.kinds import Implementation, Kind
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reader import PackReader
from skillpin.packs.snapshot import Snapshot
from skillpin.packs.source import PackSource
from skillpin.pins import Pin
from skillpin.records import Json
from skillpin.yaml.loader import parse_yaml


@dataclass(frozen=True)
class Manifest:
    """Stands for a flow in the journal. Its program is the flow's own, and an `outline`."""

    name: str
    program: str

    @property
    def program_hash(self) -> str:
        return hashlib.sha256(self.program.encode()).hexdigest()

    @classmethod
    def of(cls, flow: Flow) -> Self:
        packs: Json = {}
        kinds, defaults = {}, {}
        for bound in flow.plan.bound:
            skill, pack = bound.skill, bound.skill.pack
            names = [*(name for name in PACK_FILES if name in pack.files), skill.file]
            names += [skill.find(skill.spec)] if bound.plan else []
            files = packs.setdefault(pack.digest, {"name": pack.name, "files": {}})["files"]
            files |= {name: pack.read(name).decode() for name in names}
            if given := bound.implementation:
                kinds[skill.kind] = [list(pack.kinds[skill.kind].options), pack.kinds[skill.kind].pin_options]
                defaults[f"{pack.digest} {bound.pin}"] = {
                    key: getattr(given, key) for key in ("timeout", "retry", "codes", "keeps_work")
                }
        pins = {str(skill.pin): skill.pack.digest for skill in flow.resolved}
        pins |= {str(flow.skill.pin): flow.skill.pack.digest} if flow.skill else {}
        outline = {"packs": packs, "kinds": kinds, "defaults": defaults, "pins": pins}
        return cls(flow.name, json.dumps({**json.loads(flow.program), "outline": outline}))


class _StandIn(Kind):
    def __init__(self, options: list[str], pin_options: list[str], defaults: Json) -> None:
        vars(self).update(options={key: {} for key in options}, pin_options=pin_options)
        self._defaults = defaults

    def load(self, skill: Skill) -> Implementation:
        return Implementation(_never, **self._defaults[f"{skill.pack.digest} {skill.pin}"])


def _never(inputs: Json, attempt: object) -> None:
    raise AssertionError("an outline's attempts are delegated")


class _Carried:
    """As much of a registry as a planner uses."""

    def __init__(self, outline: Json) -> None:
        kinds = {key: _StandIn(*facts, outline["defaults"]) for key, facts in outline["kinds"].items()}  # type: ignore[call-arg]
        no_store: Any = None
        reader, self._pins = PackReader(no_store, kinds), outline["pins"]
        self._packs = {}
        for digest, each in outline["packs"].items():
            contents = {name: text.encode() for name, text in each["files"].items()}
            snapshot = Snapshot(digest, dict.fromkeys(contents, ""), contents, frozenset())
            self._packs[digest] = reader.parse(PackSource(each["name"], Path(each["name"]), "locked"), snapshot)

    def resolve(self, pin: Pin, blame: object = None, warnings: object = None, within: Pack | None = None) -> Skill:
        return (within or self._packs[self._pins[str(pin)]]).skills[pin]


def plan_of(name: str, program: Json) -> Plan:
    """Reads no file, and gives the same plan every time."""
    carried: Any = _Carried(program["outline"])
    planner = Planner(carried)
    if program["file"]:
        plan = planner.plan_flow(parse_yaml(program["source"].encode(), Path(program["file"]), planner.faults))
    else:
        plan = planner.plan_skill(carried.resolve(Pin.parse(name)))
    if has_errors(planner.faults):
        raise CheckError(planner.faults)
    return plan
