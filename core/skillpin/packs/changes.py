"""How a contract changed, in words, and the version number that the change needs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from skillpin.packs.pack import Skill
from skillpin.pins import version_key
from skillpin.schemas.compatibility import Misfit, misfits
from skillpin.schemas.fields import Fields
from skillpin.values import brief, is_same
from skillpin.yaml.fields import reachable_defs

Contract = dict[str, Any]
BUMPS = ("none", "patch", "minor", "unknown", "major")


@dataclass(frozen=True)
class Change:
    """`side` is "input" or "output", and `path` leads into the `field`. `about` is "type", "presence" or "default"."""

    bump: str
    message: str
    side: str = ""
    field: str = ""
    path: str = ""
    about: str = "presence"

    @property
    def may_break(self) -> bool:
        return self.bump in ("major", "unknown")


def contract_of(skill: Skill) -> Contract:
    return {"inputs": skill.inputs.schema, "outputs": skill.outputs.schema}


def changes(old: Contract, new: Contract) -> list[Change]:
    """Inputs may widen, and outputs may narrow or grow. What cannot be proved harmless is never called so."""
    if is_same(old, new):
        return []
    return [
        change
        for side in ("input", "output")
        for change in _side(side, Fields(old[f"{side}s"]), Fields(new[f"{side}s"]))
    ]


def bump_of(found: Iterable[Change]) -> str:
    return max((change.bump for change in found), key=BUMPS.index, default="none")


def version_after(version: str, bump: str) -> str:
    """The lowest version that covers a change. Under 1.0.0 a minor bump may break."""
    old = version_key(version)
    if old.prerelease:
        return str(old.bump_prerelease())
    return str(
        old.bump_patch() if bump == "patch" else old.bump_major() if bump == "major" and old.major else old.bump_minor()
    )


def is_enough(old: str, new: str, bump: str) -> bool:
    """A pre-release promises nothing, so any later version may follow it."""
    if bump == "none":
        return True
    before, after = version_key(old), version_key(new)
    return after > before if before.prerelease else after.finalize_version() >= version_key(version_after(old, bump))


def _side(side: str, old: Fields, new: Fields) -> Iterator[Change]:
    for name in dict.fromkeys([*old.names, *new.names]):
        label = f'{side} "{name}"'
        if name not in new.names:
            found = [Change("major", f"{label} was removed")]
        elif name not in old.names:
            is_needed = side == "input" and name in new.required
            found = [
                Change("major" if is_needed else "minor", f"{label} is new{', and required' if is_needed else ''}")
            ]
        else:
            found = [*_presence(side, name, old, new), *_type(side, name, old.field(name), new.field(name))]
            if not found and _definition(old, name) != _definition(new, name):
                found = [Change("patch", f"{label} is described differently, and admits the same values")]
        yield from (replace(change, side=side, field=name) for change in found)


def _definition(fields: Fields, name: str) -> tuple[Contract, Contract]:
    """Give a field's schema and the types that it refers to, without those that only other fields use."""
    schema = fields.schema["properties"][name]
    return schema, reachable_defs(schema, fields.schema.get("$defs", {}))


def _presence(side: str, name: str, old: Fields, new: Fields) -> Iterator[Change]:
    label = f'{side} "{name}"'
    was, now = (name in each.required or (side == "output" and name in each.defaults) for each in (old, new))
    before, after = (brief(each.defaults[name]) if name in each.defaults else "nothing" for each in (old, new))
    if was != now:
        yield Change(
            "major" if now == (side == "input") else "minor", f"{label} is now {'required' if now else 'optional'}"
        )
    elif side == "input" and (
        (name in old.defaults) != (name in new.defaults) or not is_same(old.defaults.get(name), new.defaults.get(name))
    ):
        # A caller that leaves it out gets another result. With no default stated, only the code knows.
        bump = "major" if name in old.defaults and name in new.defaults else "unknown"
        yield Change(bump, f"{label} now defaults to {after}, not {before}", about="default")


def _type(side: str, name: str, old: Contract, new: Contract) -> Iterator[Change]:
    narrowed = {(each.path, each.given, each.wanted): each for each in misfits(old, new)}
    widened = {(each.path, each.wanted, each.given): each for each in misfits(new, old)}
    harmful, harmless = (narrowed, widened) if side == "input" else (widened, narrowed)
    found = {key: _bump(misfit) for key, misfit in harmful.items()}
    if side == "output":  # It may fit the old schema without the field, but a flow that reads the field does not.
        found |= {
            key: "major"
            for key, misfit in narrowed.items()
            if misfit.rule == "additionalProperties" and key[1] == "declared"
        }
    told = {path for path, _, _ in found}
    found |= {key: "minor" for key in harmless if key[0] not in told}
    for (path, was, now), bump in found.items():
        yield Change(bump, f'{side} "{name}{path}" was {was}, and is now {now}', path=path, about="type")


def _bump(misfit: Misfit) -> str:
    # A field that an open object did not declare may have held anything, or never been there.
    return (
        "unknown"
        if misfit.extent == "unknown" or (misfit.rule, misfit.extent) == ("properties", "unstated")
        else "major"
    )
