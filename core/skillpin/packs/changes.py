"""Describes how a contract changed, and works out the version number that the change needs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

from skillpin.packs.effects import Effects, is_raised
from skillpin.packs.pack import Skill
from skillpin.pins import version_key
from skillpin.schemas.compatibility import Misfit, misfits
from skillpin.schemas.fields import Fields
from skillpin.values import brief, is_same
from skillpin.yaml.fields import reachable_defs

Contract = dict[str, Any]
# From the smallest to the largest. "unknown" is for a change that cannot be proved harmless.
BUMPS = ("none", "patch", "minor", "unknown", "major")


@dataclass(frozen=True)
class Change:
    """One difference between two contracts.

    Attributes:
        bump: What it needs, from `BUMPS`.
        message: The difference in words.
        side: "input" or "output".
        field: The name of that input or output.
        path: The way from the field to the part of it that changed.
        about: "type", "presence" or "default".
    """

    bump: str
    message: str
    side: str = ""
    field: str = ""
    path: str = ""
    about: str = "presence"

    @property
    def may_break(self) -> bool:
        """Whether a flow that worked may now fail."""
        return self.bump in ("major", "unknown")


def contract_of(skill: Skill) -> Contract:
    """Return the schemas of a skill's inputs and outputs."""
    return {"inputs": skill.inputs.schema, "outputs": skill.outputs.schema}


def changes(old: Contract, new: Contract) -> list[Change]:
    """Return the differences between two contracts.

    Inputs may widen, and outputs may narrow or grow. What cannot be proved harmless is never called so.
    """
    if is_same(old, new):
        return []
    inputs = _side_changes("input", Fields(old["inputs"]), Fields(new["inputs"]))
    outputs = _side_changes("output", Fields(old["outputs"]), Fields(new["outputs"]))
    return [*inputs, *outputs]


def effect_changes(old: Effects | None, new: Effects | None) -> list[Change]:
    """Return the change between the effects that two versions of a skill state. A first statement is none."""
    if old is None or old == new:
        return []
    now = f"are now `{new}`" if new else "are no longer stated"
    return [Change("major" if is_raised(old, new) else "patch", f"its effects were `{old}`, and {now}")]


class Guarded(Protocol):
    """A skill, or what the lock has of one."""

    @property
    def approve(self) -> object:
        """True, or its question, if it asks for an approval."""

    @property
    def needs_other_approver(self) -> bool:
        """Whether it has `approver: other`."""


def approval_changes(old: Guarded, new: Skill) -> list[Change]:
    """Return the change in a skill's `approve` or `approver`. Its users may rely on those as their only guard."""
    if old.approve and not new.approve:
        return [Change("major", "it no longer asks for an approval")]
    if new.approve and not old.approve:
        return [Change("minor", "it now asks for an approval, so its runs pause")]
    if old.needs_other_approver and not new.needs_other_approver:
        return [Change("major", "whoever started the run may now approve it")]
    if new.needs_other_approver and not old.needs_other_approver:
        return [Change("minor", "whoever started the run may no longer approve it")]
    return []


def bump_of(found: Iterable[Change]) -> str:
    """Return the largest bump that these changes need."""
    return max((change.bump for change in found), key=BUMPS.index, default="none")


def version_after(version: str, bump: str) -> str:
    """Return the lowest version that covers a change. Below 1.0.0, a minor bump covers a breaking change."""
    old = version_key(version)
    if old.prerelease:
        return str(old.bump_prerelease())
    if bump == "patch":
        return str(old.bump_patch())
    if bump == "major" and old.major:
        return str(old.bump_major())
    return str(old.bump_minor())


def is_enough(old: str, new: str, bump: str) -> bool:
    """Return whether the step from version `old` to `new` covers a change that needs `bump`."""
    if bump == "none":
        return True
    before, after = version_key(old), version_key(new)
    if before.prerelease:  # It promises nothing, so any later version may follow it.
        return after > before
    return after.finalize_version() >= version_key(version_after(old, bump))


def _side_changes(side: str, old: Fields, new: Fields) -> Iterator[Change]:
    for name in dict.fromkeys([*old.names, *new.names]):
        label = f'{side} "{name}"'
        if name not in new.names:
            found = [Change("major", f"{label} was removed")]
        elif name not in old.names and side == "input" and name in new.required:
            found = [Change("major", f"{label} is new, and required")]
        elif name not in old.names:
            found = [Change("minor", f"{label} is new")]
        else:
            found = list(_presence_changes(side, name, old, new))
            found += _type_changes(side, name, old.field(name), new.field(name))
            if not found and _definition(old, name) != _definition(new, name):
                found = [Change("patch", f"{label} is described differently, and admits the same values")]
        yield from (replace(change, side=side, field=name) for change in found)


def _definition(fields: Fields, name: str) -> tuple[Contract, Contract]:
    """Return a field's schema and the types that it refers to, without those that only other fields use."""
    schema = fields.schema["properties"][name]
    return schema, reachable_defs(schema, fields.schema.get("$defs", {}))


def _presence_changes(side: str, name: str, old: Fields, new: Fields) -> Iterator[Change]:
    """Yield a change in whether the field is required, or else in an input's default."""
    label = f'{side} "{name}"'
    is_required = _is_required(side, name, new)
    if is_required != _is_required(side, name, old):
        breaks = is_required if side == "input" else not is_required
        presence = "required" if is_required else "optional"
        yield Change("major" if breaks else "minor", f"{label} is now {presence}")
        return

    had_default, has_default = name in old.defaults, name in new.defaults
    is_same_default = had_default == has_default and is_same(old.defaults.get(name), new.defaults.get(name))
    if side == "input" and not is_same_default:
        # A caller that leaves it out gets another result. With no default stated, only the code knows.
        bump = "major" if had_default and has_default else "unknown"
        message = f"{label} now defaults to {_shown_default(new, name)}, not {_shown_default(old, name)}"
        yield Change(bump, message, about="default")


def _is_required(side: str, name: str, fields: Fields) -> bool:
    """Return whether an input must be given, or an output is always there."""
    return name in fields.required or (side == "output" and name in fields.defaults)


def _shown_default(fields: Fields, name: str) -> str:
    return brief(fields.defaults[name]) if name in fields.defaults else "nothing"


def _type_changes(side: str, name: str, old: Contract, new: Contract) -> Iterator[Change]:
    """Yield a change for each place where the field's type narrowed or widened."""
    # Each is keyed by its path, what it was, and what it is now.
    narrowed = {(misfit.path, misfit.given, misfit.wanted): misfit for misfit in misfits(old, new)}
    widened = {(misfit.path, misfit.wanted, misfit.given): misfit for misfit in misfits(new, old)}
    harmful, harmless = (narrowed, widened) if side == "input" else (widened, narrowed)

    bumps = {key: _bump(misfit) for key, misfit in harmful.items()}
    if side == "output":
        # An output that has lost a field may still fit the old schema, but a flow that reads the field fails.
        for key, misfit in narrowed.items():
            if misfit.rule == "additionalProperties" and misfit.given == "declared":
                bumps[key] = "major"
    harmful_paths = {path for path, _, _ in bumps}
    bumps |= {key: "minor" for key in harmless if key[0] not in harmful_paths}
    for (path, was, now), bump in bumps.items():
        yield Change(bump, f'{side} "{name}{path}" was {was}, and is now {now}', path=path, about="type")


def _bump(misfit: Misfit) -> str:
    # A field that an open object did not declare may have held anything, or never been there.
    was_undeclared = misfit.rule == "properties" and misfit.extent == "unstated"
    return "unknown" if was_undeclared or misfit.extent == "unknown" else "major"
