"""Reads the config and the resources that a project is given for its packs, and checks their names."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices, has_errors, listed
from skillpin.flows.plan import BoundSkill
from skillpin.packs.provided import Provisions
from skillpin.packs.registry import Registry
from skillpin.yaml.loader import yaml_bytes

_CONFIG_KEY = r"""\s*["']?config["']?\s*:|.*[{,]\s*["']?config["']?\s*:"""
_NEXT_SECTION = r"(durability|record|retention|packs|flows|isolate|libraries|disable|effects):|\w+:\s*$"


def read_provisions(
    root: Path, config: Mapping[str, Any], resources: Mapping[str, object], add_secret: Callable[[str], object]
) -> Provisions:
    """Read the arguments `config` and `resources` of `Project`. Raises `CheckError`."""
    given = {pack: _as_json(pack, values, add_secret) for pack, values in config.items()}
    lent: dict[str, dict[str, Any]] = {}
    for name, value in resources.items():
        pack, _, resource = str(name).partition("/")
        if not isinstance(name, str) or not resource:
            message = f"`Project(resources=...)` lends {name!r}, which is not the name of a resource"
            raise CheckError(Fault("unknown-resource", message, 'Write "pack/function", as in "billing/database".'))
        lent.setdefault(pack, {})[resource] = value
    return Provisions(root, add_secret, given, lent)


def _as_json(pack: str, values: Any, add_secret: Callable[[str], object]) -> dict[str, Any]:
    """Return a pack's config as JSON, which any of its snapshots can read, in any process."""
    from pydantic_core import to_jsonable_python

    def plain(value: Any) -> Any:
        if hasattr(value, "get_secret_value"):
            secret = plain(value.get_secret_value())
            add_secret(str(secret))
            return secret
        if hasattr(value, "model_fields_set"):  # A model, perhaps of the host's own copy of the pack.
            fields = type(value).model_fields
            value = {_key_of(fields.get(name), name): getattr(value, name) for name in value.model_fields_set}
        if isinstance(value, Mapping):
            return {str(to_jsonable_python(key)): plain(part) for key, part in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [plain(part) for part in value]
        return to_jsonable_python(value)

    try:
        data = plain(values)
    except (ValueError, RecursionError) as error:
        message = f"config.{pack}, in `Project(config=...)`, holds what is not data: {error}"
        raise CheckError(Fault("bad-config", message, "Lend a live object with `resources=`.")) from None
    if not isinstance(data, dict):
        message = f"config.{pack}, in `Project(config=...)`, is not a mapping"
        raise CheckError(Fault("bad-config", message, 'Write config={"PACK": {"NAME": VALUE}}.'))
    return data


def _key_of(field: Any, name: str) -> str:
    alias = getattr(field, "validation_alias", None)
    return alias if isinstance(alias, str) else name


def without_config_text(faults: Iterable[Fault], settings_file: Path) -> Iterator[Fault]:
    """Yield the faults of skillpin.yaml with nothing quoted from under `config:`, where any value may be a secret."""
    try:
        lines = yaml_bytes(settings_file).decode("utf-8-sig", errors="replace").splitlines()
    except OSError:
        lines = []
    hidden = set()
    is_inside = False
    for number, line in enumerate(lines, 1):
        is_inside = bool(re.match(_CONFIG_KEY, line)) or (is_inside and not re.match(_NEXT_SECTION, line))
        if is_inside:
            hidden.add(number)
    for fault in faults:
        if fault.code == "yaml-syntax" and hidden.intersection([fault.line, (fault.line or 0) + 1]):
            hint = "Check the indentation, and put quotes around a value with special characters."
            yield replace(fault, hint=hint, excerpt="")
        elif fault.code == "bad-value" and (place := re.match(r"config(\.[^:]*)?:", fault.message)):
            hint = "Write the pack's name, and under it its values: `config: {billing: {currency: EUR}}`."
            yield replace(fault, code="bad-config", message=f"{place[0]} it must be a mapping", hint=hint, excerpt="")
        else:
            yield replace(fault, excerpt="") if fault.line in hidden else fault


def require_lent_packs(registry: Registry) -> None:
    """Raise `CheckError` if a resource is lent to a pack that does not exist, since the real one would then be used."""
    if not registry.reader.provisions.lent:
        return
    from skillpin.packs.unknown_names import pack_names

    known = pack_names(registry)
    for pack, resources in registry.reader.provisions.lent.items():
        if pack not in known:
            message = f'`Project(resources=...)` lends "{pack}/{next(iter(resources))}", and there is no pack "{pack}"'
            raise CheckError(Fault("unknown-resource", message, choices("Packs at hand", pack, known)))


def provision_faults(registry: Registry) -> Iterator[Fault]:
    """Yield a fault for each pack, config value and lent resource that is named in vain. This may import packs."""
    from skillpin.packs.unknown_names import unknown_config, unknown_packs, unknown_resources

    provisions = registry.reader.provisions
    yield from unknown_packs(registry).values()
    for name in {*provisions.configured_packs, *provisions.lent} - registry.disabled:
        for pack in registry.packs(name)[:1]:
            if not has_errors(pack.errors()):  # What a broken skill takes is not known.
                yield from unknown_config(registry, pack)
                yield from unknown_resources(registry, pack)


def refuse_lending_to_engine(skills: Iterable[BoundSkill]) -> None:
    """Raise `CheckError` if a run that is about to go to an engine would need a lent resource."""
    lent = sorted({f"{bound.skill.pack.name}/{name}" for bound in skills for name in bound.lent})
    if lent:
        message = f"this run goes to an engine, and the lent {listed(lent)} cannot reach its workers"
        hint = "Leave it out of `resources=`, so that each worker opens its own. Or take `engine` out of skillpin.yaml."
        raise CheckError(Fault("cannot-lend", message, hint))
