"""A skill that a decorator declares. Its contract is read from contracts.json, or else derived when it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from skillpin.errors import CheckError, FaultList
from skillpin.faults import Fault, Severity, has_errors
from skillpin.packs.contracts import FIX_HINT, DerivedContract
from skillpin.packs.controls import Example, read_examples
from skillpin.packs.docstrings import Docstring, read_docstring
from skillpin.packs.kinds import Implementation
from skillpin.packs.pack import Pack, Skill
from skillpin.schemas.fields import Fields
from skillpin.yaml.fields import node_of, reachable_defs, read_fields, read_types
from skillpin.yaml.nodes import Node

if TYPE_CHECKING:
    from skillpin.packs.declarations import Declaration

Json = dict[str, Any]
# The warnings of the definition check. A stale contract is their cause, and their remedies are for a skill.yaml.
_MISMATCHES = ("missing-input", "missing-output", "required-mismatch", "type-mismatch")
_LAZY = ("description", "inputs", "outputs", "examples", "faults")


@dataclass(frozen=True)
class Interface:
    """The parts of a decorated skill that follow from its contract. `contract` has the docstring's descriptions."""

    contract: DerivedContract
    description: str
    inputs: Fields
    outputs: Fields
    examples: tuple[Example, ...]
    faults: tuple[Fault, ...]


class DeclaredSkill(Skill):
    """A decorated function.

    Attributes:
        stated: The skill as far as the decorator states it: with no fields, and no examples.
        declaration: What the source says of it.
    """

    stated: Skill
    declaration: "Declaration"

    def __init__(self, stated: Skill, declaration: "Declaration") -> None:
        known = {name: value for name, value in vars(stated).items() if name not in _LAZY}
        vars(self).update(known, stated=stated, declaration=declaration)

    def __repr__(self) -> str:
        return f"DeclaredSkill({self.pin})"

    @property
    def description(self) -> str:
        """What it does."""
        return self.interface.description

    @property
    def inputs(self) -> Fields:
        """What it takes."""
        return self.interface.inputs

    @property
    def outputs(self) -> Fields:
        """What it gives."""
        return self.interface.outputs

    @property
    def examples(self) -> tuple[Example, ...]:
        """Its examples."""
        return self.interface.examples

    @property
    def faults(self) -> tuple[Fault, ...]:
        """The faults of its decorator and of its contract."""
        return (*self.stated.faults, *self.interface.faults)

    @property
    def known_faults(self) -> tuple[Fault, ...]:
        """Its faults, as far as they show without a further import."""
        return self.faults if "interface" in vars(self) else self.stated.faults

    @property
    def is_decorated(self) -> bool:
        """Always true."""
        return True

    @property
    def needs_import(self) -> bool:
        """Whether the pack's contracts file lacks it."""
        return not self.committed

    def within(self, pack: Pack, more_faults: Sequence[Fault] = ()) -> Skill:
        """Return the same declaration as a skill of that snapshot, where its contract may be another."""
        return DeclaredSkill(self.stated.within(pack, more_faults), self.declaration)

    def keep_contract_of(self, earlier: "DeclaredSkill") -> None:
        """Take over the contract of the same function in an earlier snapshot, so that reading it imports nothing."""
        vars(self).setdefault("interface", earlier.interface)

    def fault(
        self, code: str, message: str, hint: str = "", at: Sequence[str | int] = (), severity: Severity = "error"
    ) -> Fault:
        """Return a fault at a key of the decorator, at the parameter of an input, or at the return annotation."""
        if at and at[0] in ("inputs", "outputs") and not self.node.get(str(at[0])):
            return self._place_of(*at[:2]).fault(code, message, hint, severity)
        if at and at[0] == "errors" and self.declaration.errors:
            return self.declaration.errors.key(str(at[-1])).fault(code, message, hint, severity)
        return super().fault(code, message, hint, at, severity)

    def option(self, key: str, default: Any = None) -> Any:
        """Return the value of one of the decorator's keys."""
        errors = self.declaration.errors
        return errors.data() if key == "errors" and errors else super().option(key, default)

    def _place_of(self, side: str | int, name: str | int = "") -> Node:
        written = self.node.get(str(side))
        if written and written.get(str(name)):
            return written.descend((name,))
        if side == "outputs":
            return self.declaration.returns
        return self.declaration.parameters.get(str(name)) or self.node.descend((self.kind,))

    @property
    def committed(self) -> DerivedContract | None:
        """Its entry in the pack's contracts file, if it has one."""
        contracts = self.pack.contracts
        if self.declaration.contract:
            return self.declaration.contract
        key = contracts.key_of(self.pin) if contracts else None
        return contracts.contract(key) if contracts and key else None

    @cached_property
    def derived(self) -> DerivedContract:
        """The contract that its function has now. This imports it, and may raise `CheckError`."""
        contract = self.pack.derive(self)
        assert contract
        inputs = {name: self._with_fixed_default(name, rule, contract) for name, rule in contract.inputs.items()}
        inputs |= self.option("inputs", {})
        outputs = self.option("outputs", {})
        if not self.node.get("outputs") or (outputs and outputs.keys() <= contract.outputs.keys()):
            outputs = contract.outputs | outputs
        docstring = contract.docstring if self.declaration.docstring is None else ""
        return DerivedContract(inputs, outputs, reachable_defs({"": [inputs, outputs]}, contract.types), docstring)

    def _with_fixed_default(self, name: str, rule: Json, contract: DerivedContract) -> Json:
        """Leave a computed default to the function. It may be a secret, and would make the contract vary."""
        is_computed = rule.get("x-parameter", name) in self.declaration.computed_defaults
        if self.declaration.docstring is None:  # Its source is elsewhere, so nothing is known of its defaults.
            is_computed = not isinstance(rule.get("default"), bool | None)
        if "default" not in rule or not is_computed:
            return rule
        choices = (schema.get("enum", ()) for schema in (rule, *reachable_defs(rule, contract.types).values()))
        if any(rule["default"] in values for values in choices):
            return rule
        return {key: value for key, value in rule.items() if key != "default"} | {"optional": True}

    @cached_property
    def interface(self) -> Interface:
        """Its contract, read. If it has none, a stand-in with the faults that say why."""
        try:
            if committed := self.committed:
                return self.read(committed)
            if self.kind in self.pack.kinds:
                return self.read(self.derived)
            faults = []
        except CheckError as error:
            faults = error.faults
        anything = {name: {"optional": True} for name in self.declaration.parameters}
        return replace(self.read(DerivedContract(anything, {})), examples=(), faults=tuple(faults))

    def read(self, contract: DerivedContract) -> Interface:
        """Read a contract as this skill's, with the descriptions that its docstring has."""
        docstring = read_docstring(self.declaration.docstring or contract.docstring)
        contract = _described(contract, docstring)
        faults: list[Fault] = FaultList()
        node = node_of({"types": contract.types}, self.node)
        for side, rules in (("inputs", contract.inputs), ("outputs", contract.outputs)):
            node.value[side] = by_name = node_of({}, self.node)
            for name, rule in rules.items():
                place = self._place_of(side, name)
                by_name.value[name] = node_of(rule, place)
            by_name.keys = {name: node_of(name, child) for name, child in by_name.value.items()}
        types = self._types_of_pack | read_types(node, faults)
        inputs, outputs = (read_fields(node, side, types, faults) for side in ("inputs", "outputs"))
        examples = read_examples(self.node, inputs, outputs, faults)
        description = self.stated.description or docstring.description
        return Interface(contract, description, inputs, outputs, examples, tuple(faults))

    @property
    def _types_of_pack(self) -> Json:
        """The types of pack.yaml, which the fields that are written in the decorator may name."""
        has_own_fields = self.node.get("inputs") or self.node.get("outputs")
        return read_types(self.pack.node, []) if self.pack.node and has_own_fields else {}

    def definition(self) -> Json:
        """Return all that defines it, as JSON with none of its code. `declaration_of` reads that."""
        keys = {**self.node.data(), "description": self.description}
        return {"file": self.file, "keys": keys, "contract": asdict(replace(self.interface.contract, docstring=""))}

    def staleness(self) -> Fault | None:
        """Return an error if the contracts file of a working pack is not what the function says. It imports that."""
        from skillpin.packs.meaning import differences

        contracts = self.pack.contracts
        if not contracts or self.pack.source.origin != "working" or has_errors(self.stated.faults):
            return None
        if not self.committed:
            return self.fault("stale-contract", f"{self.pin} is not in {contracts.file}", FIX_HINT)
        found = differences(self.interface, self.read(self.derived))
        if not found:
            return None
        details = "; ".join(change.message for change in found[:5])
        return self.fault("stale-contract", f"{self.pin} differs from {contracts.file}: {details}", FIX_HINT)

    def load_with(self, load: Callable[[Skill], Implementation]) -> Implementation:
        """Load it, and warn if its contract is stale. If the function no longer fits at all, that is the error."""
        stale = self.staleness()
        try:
            loaded = load(self)
        except CheckError as error:
            raise CheckError(stale if stale and self.committed else error.faults) from None
        if not stale:
            return loaded
        others = [warning for warning in loaded.warnings if warning.code not in _MISMATCHES]
        return replace(loaded, warnings=[*others, stale.as_warning()])


def _described(contract: DerivedContract, docstring: Docstring) -> DerivedContract:
    """Give each field that has no description the one from the docstring."""

    def described(rule: Any, text: str | None) -> Any:
        if not text:
            return rule
        schema = rule if isinstance(rule, dict) else {"type": rule}
        return schema if "description" in schema else {**schema, "description": text}

    inputs = {}
    for name, rule in contract.inputs.items():
        parameter = rule.get("x-parameter", name) if isinstance(rule, dict) else name
        inputs[name] = described(rule, docstring.parameters.get(parameter))
    outputs = contract.outputs
    if list(outputs) == ["result"]:
        outputs = {"result": described(outputs["result"], docstring.returns)}
    return replace(contract, inputs=inputs, outputs=outputs)
