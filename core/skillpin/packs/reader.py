"""Reads a snapshot's pack.yaml, skill.yaml files and decorators. A broken pack is a pack with faults."""

import copy
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from skillpin.errors import CheckError, FaultList
from skillpin.expressions.templates import read_template
from skillpin.faults import Fault, Severity, has_errors, listed
from skillpin.packs.contracts import read_contracts
from skillpin.packs.controls import (
    read_approver,
    read_breaker,
    read_budget,
    read_checks,
    read_examples,
    read_expires,
    read_policy,
)
from skillpin.packs.discovery import PACK_FILES
from skillpin.packs.extensions import ALREADY_CHECKED, Extensions
from skillpin.packs.kinds import Kind
from skillpin.packs.lock import LockedSnapshot, short_hashes
from skillpin.packs.modules import may_have_skills
from skillpin.packs.pack import FLOW_KEY, FLOW_PACK, Pack, Skill
from skillpin.packs.provided import Provisions
from skillpin.packs.snapshot import Snapshot, differences, read_source, take_snapshot
from skillpin.packs.source import PackSource
from skillpin.packs.store import Store
from skillpin.pins import NAME, Pin, is_version
from skillpin.yaml import file_schemas
from skillpin.yaml.fields import node_of, read_fields, read_types
from skillpin.yaml.loader import parse_yaml
from skillpin.yaml.nodes import Node
from skillpin.yaml.validation import FileSchema

if TYPE_CHECKING:
    from skillpin.packs.declarations import Declaration

SKILL_FILES = ("skill.yaml", "skill.yml")
_CALL = re.compile(rb"use(?:\s*\(|\s+as\s)|\.step\s*\(")


class PackReader:
    """Makes a `Pack` of a snapshot.

    Attributes:
        kinds: The kinds of skill, by key.
        extensions: The keys that plugins add.
        in_place: Whether working packs are to run from their own files.
        provisions: The config and the lent resources of the packs.
    """

    def __init__(self, store: Store, kinds: Mapping[str, Kind], extensions: Extensions = ALREADY_CHECKED) -> None:
        self.extensions = extensions
        self.store = store
        self.kinds = kinds
        self.in_place = False
        self.provisions = Provisions()

    def providing(self, provisions: Provisions) -> "PackReader":
        """Return a reader with the same kinds, whose packs get these provisions."""
        reader = copy.copy(self)
        reader.provisions = provisions
        return reader

    @cached_property
    def pack_schema(self) -> FileSchema:
        """The schema of pack.yaml."""
        return FileSchema(self.extensions.extend("pack", file_schemas.PACK))

    @cached_property
    def skill_schema(self) -> FileSchema:
        """The schema of skill.yaml."""
        kind_keys: dict[str, Any] = {}
        for key, kind in self.kinds.items():
            kind_keys |= {key: kind.schema, **kind.options}
        return FileSchema(self.extensions.extend("skill", file_schemas.skill(kind_keys)))

    def read(self, source: PackSource, earlier: Pack | None = None) -> Pack:
        """Return the pack as it is now. What has not changed since an `earlier` snapshot of it is not parsed again."""
        try:
            if source.faults:
                raise CheckError(source.faults)
            snapshot, faults = read_source(source)
            pack = self.parse(source, snapshot, earlier)
        except CheckError as error:
            return self.broken(source, error.faults)
        pack.faults += faults
        return pack

    def read_locked(self, locked: LockedSnapshot, make_fault: Callable[[str, str, str], Fault]) -> Pack:
        """Return a snapshot from the store. Raise `CheckError` if it is not there, or not as it was."""
        folder = self.store.find(locked.digest)
        name = f'pack "{locked.pack}" {locked.version}'
        if not folder:
            message = f"the locked code of {name} is not in the store"
            if self.store.shipped:
                message += f" at {self.store.shipped.path}"
            raise CheckError(make_fault("not-synced", message, "Run `skillpin sync`."))
        snapshot = take_snapshot(folder)
        if snapshot.digest != locked.digest:
            changed = listed(differences(locked.files, short_hashes(snapshot.hashes)), 5)
            message = f"the stored code of {name} was changed, in {changed}"
            raise CheckError(make_fault("store-changed", message, "Run `skillpin sync` to get it again."))
        source = PackSource(
            locked.pack,
            folder,
            origin="locked",
            package=locked.package,
            distribution=locked.distribution,
            version=locked.release,
            requires=locked.dependencies,
            libraries=locked.libraries,
        )
        return self.parse(source, snapshot)

    def broken(self, source: PackSource, faults: list[Fault]) -> Pack:
        """Return a pack that has these faults and nothing else."""
        pack = Pack(source, None, self.store, self.kinds)
        pack.faults += [with_owner(fault, source) for fault in faults]
        return pack

    def parse(self, source: PackSource, snapshot: Snapshot, earlier: Pack | None = None) -> Pack:
        """Read the definitions in a snapshot. Raise `CheckError` if pack.yaml is missing or has errors."""
        pack = Pack(source, snapshot, self.store, self.kinds)
        pack.in_place = self.in_place and source.origin == "working"
        pack.provided = self.provisions.of(source.name)
        faults: list[Fault] = FaultList()
        name = next((name for name in PACK_FILES if name in pack.files), None)
        if not name:
            raise CheckError(Fault("missing-pack", "there is no pack.yaml", "Restore it.", str(source.folder)))
        node = self._read_valid(pack, name, self.pack_schema, faults)
        pack.version = _read_version(node, faults)
        pack.description = node.plain("description", "")
        pack.node = node
        _check_identity(node, _read_name(node, faults), pack, faults)
        types = read_types(node, faults)
        if has_errors(faults):
            raise CheckError(faults)
        try:
            pack.contracts = read_contracts(pack.files, pack.read, source.folder)
        except CheckError as error:
            faults += error.faults
        if pack.contracts:
            types = read_types(node_of({"types": pack.contracts.types}, node), []) | types
        pack.calling_files = {file for file in pack.files if file.endswith(".py") and _may_call(pack.read(file))}
        if pack.name == FLOW_PACK:
            self._add_flow(pack, node.plain(FLOW_KEY))
            return pack
        reusable = _unchanged(earlier, pack, name)
        for file in pack.files:
            try:
                if file in reusable:
                    for skill in reusable[file]:
                        self._add(skill.within(pack))
                elif posixpath.basename(file).lower() in SKILL_FILES:
                    self._add(self._read_skill(pack, file, types))
                elif file.endswith(".py") and may_have_skills(pack.read(file)):
                    self._add_decorated(pack, file, faults)
            except CheckError as error:
                faults += error.faults
        pack.faults += [with_owner(fault, source) for fault in faults]
        return pack

    def _add_decorated(self, pack: Pack, file: str, faults: list[Fault]) -> None:
        from skillpin.packs.declarations import read_declarations
        from skillpin.packs.syntax import Module

        module = Module(pack.read(file), pack.source.folder / file)
        for declaration in read_declarations(module, file, pack.version, faults):
            try:
                self._add_declared(pack, file, declaration)
            except CheckError as error:
                faults += error.faults

    def _add_flow(self, pack: Pack, file: str | None) -> None:
        """Add the one skill of a Python flow's snapshot. An engine's manifest has it without its file."""
        from skillpin.packs.flow_declaration import read_flow_declaration
        from skillpin.packs.syntax import Module

        if not file:
            hint = "Give the pack another name."
            raise CheckError(
                Fault("bad-name", f'the name "{FLOW_PACK}" is kept for flows', hint, str(pack.source.folder))
            )
        try:
            if file in pack.files:
                module = Module(pack.read(file), pack.source.folder / file)
                self._add_declared(pack, file, read_flow_declaration(module, file))
        except CheckError as error:
            pack.faults += error.faults

    def add_definition(self, pack: Pack, definition: Mapping[str, Any]) -> None:
        """Add a decorated skill whose code is not at hand, given its `DeclaredSkill.definition`."""
        from skillpin.packs.declarations import declaration_of

        self._add_declared(pack, definition["file"], declaration_of(definition))

    def _add_declared(self, pack: Pack, file: str, declaration: "Declaration") -> None:
        """Add the skill that a decorator in `file` declares. Raise `CheckError` if it has no valid pin."""
        from skillpin.packs.declared import DeclaredSkill

        faults: list[Fault] = FaultList(declaration.faults)
        self.skill_schema.validate(declaration.node, faults)
        stated = self._skill_of(pack, file, declaration.node, None, faults)
        self._add(DeclaredSkill(stated, declaration))

    @staticmethod
    def _add(skill: Skill) -> None:
        """Add a skill to its pack. If the pin is defined twice, it gets a fault."""
        if twin := skill.pack.skills.get(skill.pin):
            first, second = (f"{one.file}:{one.node.line}" if one.is_decorated else one.file for one in (twin, skill))
            message = f"{skill.pin} is defined twice, in {first} and in {second}"
            fault = skill.fault("duplicate-skill", message, "Give one of them another name or version.", ["version"])
            skill = skill.within(skill.pack, more_faults=(*twin.known_faults, fault))
        skill.pack.skills[skill.pin] = skill

    def _read_valid(self, pack: Pack, file: str, schema: FileSchema, faults: list[Fault]) -> Node:
        node = parse_yaml(pack.read(file), pack.source.folder / file, faults)
        schema.validate(node, faults)
        return node

    def _read_skill(self, pack: Pack, file: str, types: dict[str, Any]) -> Skill:
        faults: list[Fault] = FaultList()
        node = self._read_valid(pack, file, self.skill_schema, faults)
        return self._skill_of(pack, file, node, types, faults)

    def _skill_of(self, pack: Pack, file: str, node: Node, types: dict[str, Any] | None, faults: list[Fault]) -> Skill:
        """Return the skill that a valid node states. Without `types`, its fields and its examples are left out."""
        contract = node if types is not None else node_of({}, node)
        pin = Pin(pack.name, _read_name(node, faults), _read_version(node, faults))
        inputs = read_fields(contract, "inputs", types or {}, faults)
        outputs = read_fields(contract, "outputs", types or {}, faults)
        kind = self._read_kind(node, faults)
        checks = read_checks(node, faults)
        examples = read_examples(contract, inputs, outputs, faults)
        policy = read_policy(node, faults)
        breaker = read_breaker(node, faults)
        concurrency = node.plain("concurrency")
        question = node.get("approve")
        approve = read_template(question, faults) if question else None
        needs_other_approver = read_approver(node, faults)
        expires = read_expires(node, faults)
        if kind == "flow" and node.get("isolation"):
            hint = "Set it on the skills that it uses."
            faults.append(node.key("isolation").fault("bad-value", "a flow cannot be isolated", hint))
        if policy.at_most_once and node.plain("effects") in ("none", "reads"):
            message = f"a skill that is `at_most_once` writes, so its effects are not {node.plain('effects')}"
            faults.append(node.key("effects").fault("bad-value", message, "Remove one of the two keys."))
        if "." in posixpath.dirname(file):
            message = "the folder of a skill may not have a dot in its name"
            faults.append(node.fault("bad-name", message, "Rename it: count_v1."))
        if not all(pin):  # Without a valid name and version it cannot be listed.
            raise CheckError(faults)
        return Skill(
            pack,
            pin,
            file,
            kind,
            spec=node.plain(kind),
            description=node.plain("description", ""),
            when=node.plain("when", ""),
            deprecated=node.plain("deprecated"),
            inputs=inputs,
            outputs=outputs,
            isolation=node.plain("isolation"),
            concurrency=int(concurrency) if concurrency else None,
            breaker=breaker,
            budget=read_budget(node),
            policy=policy,
            checks=checks,
            examples=examples,
            node=node,
            faults=tuple(with_owner(fault, pack.source) for fault in faults),
            approve=approve,
            needs_other_approver=needs_other_approver,
            expires=expires,
        )

    def _read_kind(self, node: Node, faults: list[Fault]) -> str:
        """Return a skill's kind key, of which it must have exactly one."""
        known = sorted({"flow", *self.kinds})
        given = [key for key in node.keys or () if key in known]
        if not given:
            hint = f"Add one of: {listed(known)}. Any other kind needs its plugin installed."
            faults.append(node.fault("bad-kind", "the skill does not say what implements it", hint))
            return ""
        if len(given) > 1:
            message = f"a skill has one kind key, not {listed(given)}"
            faults.append(node.key(given[1]).fault("bad-kind", message, "Keep one."))
        else:
            self._refuse_other_kinds_options(node, given[0], faults)
        return given[0]

    def _refuse_other_kinds_options(self, node: Node, own_kind: str, faults: list[Fault]) -> None:
        for key in node.keys or ():
            owners = [name for name, kind in self.kinds.items() if key in kind.options]
            if owners and own_kind not in owners:
                message = f"`{key}` means nothing to a `{own_kind}` skill"
                faults.append(node.key(key).fault("unknown-key", message, f"Remove it. It is for: {listed(owners)}."))

    def close(self) -> None:
        """Close the kinds."""
        for kind in self.kinds.values():
            kind.close()


def _may_call(content: bytes) -> bool:
    """Return whether Python source may have a `use` or a `ctx.step`. This spares most files the parsing."""
    return any(word in content for word in (b"skillpin", b"pins", b"ctx.step")) and bool(_CALL.search(content))


def _unchanged(earlier: Pack | None, pack: Pack, pack_file: str) -> dict[str, list[Skill]]:
    """Return the skills of an earlier snapshot whose files were valid and have not changed, by file."""
    if not earlier or earlier.files.get(pack_file) != pack.files[pack_file] or earlier.contracts != pack.contracts:
        return {}
    faults = [*earlier.faults, *(fault for skill in earlier.skills.values() for fault in skill.known_faults)]
    if any(fault.code == "duplicate-skill" for fault in faults):  # The twin that was replaced left no skill.
        return {}
    faulty = {fault.file for fault in faults}
    by_file: dict[str, list[Skill]] = {}
    for skill in earlier.skills.values():
        is_same = earlier.files[skill.file] == pack.files.get(skill.file)
        if is_same and not (faulty and str(earlier.source.folder / skill.file) in faulty):
            by_file.setdefault(skill.file, []).append(skill)
    return by_file


def with_owner(fault: Fault, source: PackSource) -> Fault:
    """Return a fault that names the pack's distribution, if the pack is installed from one."""
    if not source.distribution or source.distribution in fault.message:
        return fault
    return replace(fault, message=f"{fault.message} (in {source.distribution} {source.version})")


def _read_name(owner: Node, faults: list[Fault]) -> str:
    node = owner.get("name")
    if node and not NAME.fullmatch(node.text):
        hint = "Use lower-case letters, digits, _ and -."
        faults.append(node.fault("bad-name", f'"{node.text}" is not a valid name', hint))
        return ""
    return node.text if node else ""


def _read_version(owner: Node, faults: list[Fault]) -> str:
    node = owner.get("version")
    if node and not is_version(node.text):
        parts = node.text.lstrip("vV").partition("+")[0].split(".")
        whole = ".".join([*parts, "0", "0"][:3])
        hint = f"Write three numbers and no build metadata, as in {whole if is_version(whole) else '1.2.0'}."
        faults.append(node.fault("bad-version", f'"{node.text}" is not a SemVer version', hint))
        return ""
    return node.text if node else ""


def _check_identity(node: Node, name: str, pack: Pack, faults: list[Fault]) -> None:
    """Check that the name and the version in pack.yaml are those under which the pack is installed."""
    source = pack.source
    if name and name != source.name:
        message = f'the pack is named "{name}", but its entry point is "{source.name}"'
        faults.append(node.descend(("name",)).fault("pack-name", message, "Make them the same, and reinstall."))
    if pack.version and source.version and name != "std" and not same_version(pack.version, source.version):
        message = f"the pack's version is {pack.version}, but {source.distribution} is installed as {source.version}"
        stated_in = "pack.yaml" if source.has_pack_file else "`__version__`"
        hint = f"Give {stated_in} and pyproject.toml the same version, and reinstall."
        # An editable install keeps its old version number until it is reinstalled.
        severity: Severity = "warning" if source.origin == "working" else "error"
        faults.append(node.descend(("version",)).fault("pack-version", message, hint, severity))


def same_version(semver: str, distribution: str) -> bool:
    """Return whether a distribution's version stands for a pack's.

    Python packaging spells 1.0.0-rc.1 as 1.0.0rc1. 1.0.0.post1 and 1.0.0+corp.1 are other builds of 1.0.0.
    """
    if semver == distribution:
        return True
    from packaging.version import InvalidVersion, Version

    try:
        public = Version(distribution).public
        return Version(semver) in (Version(public), Version(public.partition(".post")[0]))
    except InvalidVersion:
        return False
