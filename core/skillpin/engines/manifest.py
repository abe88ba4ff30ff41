"""A flow with the definitions of its skills and none of their code: enough to plan it where no pack is installed."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, Self, TypedDict, cast

from skillpin.engines.messages import ManifestJson
from skillpin.errors import CheckError
from skillpin.faults import has_errors
from skillpin.flows.compiler import Compiler
from skillpin.flows.flow import Flow, SkillFacts
from skillpin.flows.plan import BoundSkill, Plan
from skillpin.packs.discovery import PACK_FILES
from skillpin.packs.effects import Effects
from skillpin.packs.kinds import Implementation, Kind
from skillpin.packs.pack import Calls, Pack, Site, Skill
from skillpin.packs.reader import PackReader
from skillpin.packs.snapshot import Snapshot
from skillpin.packs.source import PackSource
from skillpin.pins import Pin
from skillpin.records import Json
from skillpin.yaml.fields import node_of
from skillpin.yaml.loader import parse_yaml

if TYPE_CHECKING:
    from skillpin.packs.declared import DeclaredSkill

# What the scheduler needs to know of an `Implementation`.
_DEFAULTS = ("timeout", "retry", "codes", "keeps_work")


class _PackFiles(TypedDict):
    """A pack's name, and the text of the files that define the skills in use."""

    name: str
    files: dict[str, str]
    decorated: NotRequired[dict[str, Json]]  # By pin: the definition of each skill that has no file but its code.
    calls: NotRequired[dict[str, Json]]  # By pin: each `use` and each `ctx.step` that its Python has.


class _Definitions(TypedDict):
    """What a manifest adds to a flow's program, under the key `outline`."""

    packs: dict[str, _PackFiles]  # By digest.
    kinds: dict[str, list[Any]]  # By key: the names of the kind's options, and of those that hold pins.
    defaults: dict[str, Json]  # By a pack's digest and a pin: what the implementation says of itself.
    pins: dict[str, str]  # The digest of the pack of each pin that the flow names.


@dataclass(frozen=True)
class Manifest:
    """Stands for a flow in the journal of a run on an engine. Its program is the flow's own, plus the definitions."""

    name: str
    program: str

    @classmethod
    def of(cls, flow: Flow) -> Self:
        """Return the manifest of a checked flow."""
        definitions: _Definitions = {"packs": {}, "kinds": {}, "defaults": {}, "pins": {}}
        for bound in flow.full_plan.bound:
            _add_skill(definitions, bound)
        for skill in flow.resolved:
            definitions["pins"][str(skill.pin)] = skill.pack.digest
        if sole := flow.function.skill if flow.function else flow.skill:
            definitions["pins"][str(sole.pin)] = sole.pack.digest
        return cls(flow.name, json.dumps({**json.loads(flow.program), "outline": definitions}))

    @property
    def program_hash(self) -> str:
        """The hash under which the program is stored."""
        return hashlib.sha256(self.program.encode()).hexdigest()

    def to_json(self) -> ManifestJson:
        """Return the manifest as an engine carries it."""
        return {"name": self.name, "program": self.program}


def _add_skill(definitions: _Definitions, bound: BoundSkill) -> None:
    skill = bound.skill
    pack = skill.pack
    names = [name for name in PACK_FILES if name in pack.files]
    if not skill.is_decorated:
        names.append(skill.file)
        if pack.contracts and "$defs" in skill.inputs.schema | skill.outputs.schema:
            names.append(pack.contracts.file)
    if bound.plan:
        names.append(skill.find(skill.spec))
    entry = definitions["packs"].setdefault(pack.digest, {"name": pack.name, "files": {}})
    entry["files"] |= {name: pack.read(name).decode() for name in names}
    if skill.is_decorated:
        entry.setdefault("decorated", {})[bound.pin] = cast("DeclaredSkill", skill).definition()
    if skill.calls.sites or skill.calls.steps:
        sites = [[site.name, site.node.data()] for site in skill.calls.sites]
        entry.setdefault("calls", {})[bound.pin] = {"sites": sites, "steps": skill.calls.steps}
    if bound.implementation:
        kind = pack.kinds[skill.kind]
        definitions["kinds"][skill.kind] = [list(kind.options), kind.pin_options]
        defaults = {key: getattr(bound.implementation, key) for key in _DEFAULTS}
        definitions["defaults"][f"{pack.digest} {bound.pin}"] = defaults


class _StubKind(Kind):
    """Stands for a kind whose plugin may not be installed. It accepts the same options, and runs nothing."""

    def __init__(self, options: list[str], pin_options: list[str], defaults: dict[str, Json]) -> None:
        # `Kind` declares these two for its class, and here each instance has its own.
        vars(self).update(options={key: {} for key in options}, pin_options=pin_options)
        self._defaults = defaults

    def load(self, skill: Skill) -> Implementation:
        """Return an implementation that has the real one's defaults, and cannot be called."""
        return Implementation(_never_called, **self._defaults[f"{skill.pack.digest} {skill.pin}"])


def _never_called(inputs: Json, attempt: object) -> None:
    raise AssertionError("a manifest's attempts are delegated")


class _ManifestRegistry:
    """As much of a registry as the compiler uses, made of a manifest's definitions."""

    def __init__(self, definitions: _Definitions, facts: dict[str, SkillFacts]) -> None:
        self._facts = facts
        kinds: dict[str, Kind] = {}
        for key, (options, pin_options) in definitions["kinds"].items():
            kinds[key] = _StubKind(options, pin_options, definitions["defaults"])
        no_store: Any = None
        reader = PackReader(no_store, kinds)
        self._pins = definitions["pins"]
        self._packs = {}
        for digest, pack in definitions["packs"].items():
            contents = {name: text.encode() for name, text in pack["files"].items()}
            snapshot = Snapshot(digest, dict.fromkeys(contents, ""), contents, frozenset())
            self._packs[digest] = reader.parse(PackSource(pack["name"], Path(pack["name"]), "locked"), snapshot)
            for definition in pack.get("decorated", {}).values():
                reader.add_definition(self._packs[digest], definition)

            for skill in self._packs[digest].skills.values():
                if calls := pack.get("calls", {}).get(str(skill.pin)):
                    sites = tuple(Site(name, node_of(keys, skill.node)) for name, keys in calls["sites"])
                    skill.pack.calls[skill.pin] = Calls(sites, calls["steps"])

    def resolve(self, pin: Pin, blame: object = None, warnings: object = None, within: Pack | None = None) -> Skill:
        """Return the skill that a pin names."""
        pack = within or self._packs[self._pins[str(pin)]]
        return pack.skills[pin]

    def library_drift(self, skill: Skill) -> None:
        """Return no fault. The libraries that count are those of the worker which makes an attempt."""

    def effects_of(self, skill: Skill) -> Effects:
        """Return the effects that a skill had where the run was started."""
        facts = self._facts.get(f"{skill.pack.digest} {skill.pin}")
        return facts["effects"] if facts else "undeclared"


def plan_of(name: str, program: Json) -> Plan:
    """Compile a manifest's program. It reads no file, and gives the same plan every time."""
    registry: Any = _ManifestRegistry(program["outline"], program.get("skills", {}))
    compiler = Compiler(registry)
    if "python" in program:
        (step,) = program["steps"].values()
        plan = compiler.plan_function(registry.resolve(Pin.parse(step["uses"])))
    elif "use" in program:
        plan = compiler.plan_use(registry.resolve(Pin.parse(name)), program["use"])
    elif program["file"]:
        plan = compiler.plan_flow(parse_yaml(program["source"].encode(), Path(program["file"]), compiler.faults))
    else:
        plan = compiler.plan_skill(registry.resolve(Pin.parse(name)))
    if has_errors(compiler.faults):
        raise CheckError(compiler.faults)
    return plan
