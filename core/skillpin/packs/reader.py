"""Reads pack.yaml and every skill.yaml of a snapshot. Failures are data: a broken pack is a pack with faults."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from skillpin.errors import CheckError, FaultList
from skillpin.faults import Fault, has_errors, listed
from skillpin.packs.controls import read_breaker, read_budget, read_checks, read_examples, read_policy
from skillpin.packs.discovery import PACK_FILES
from skillpin.packs.extensions import ALREADY_CHECKED, Extensions
from skillpin.packs.kinds import Kind
from skillpin.packs.lock import Kept, short_hashes
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.snapshot import Snapshot, differences, libraries_beside, snapshot_of, take_snapshot
from skillpin.packs.source import PackSource
from skillpin.packs.store import Store
from skillpin.pins import NAME, Pin, is_version
from skillpin.yaml import file_schemas
from skillpin.yaml.fields import read_fields, read_types
from skillpin.yaml.loader import parse_yaml
from skillpin.yaml.nodes import Node
from skillpin.yaml.validation import FileSchema

SKILL_FILES = ("skill.yaml", "skill.yml")


class PackReader:
    def __init__(self, store: Store, kinds: Mapping[str, Kind], extensions: Extensions = ALREADY_CHECKED) -> None:
        self.extensions = extensions
        self.store = store
        self.kinds = kinds
        self.in_place = False

    @cached_property
    def pack_schema(self) -> FileSchema:
        return FileSchema(self.extensions.extend("pack", file_schemas.PACK))

    @cached_property
    def skill_schema(self) -> FileSchema:
        keys = [{key: kind.schema, **kind.options} for key, kind in self.kinds.items()]
        schema = file_schemas.skill({key: rule for each in keys for key, rule in each.items()})
        return FileSchema(self.extensions.extend("skill", schema))

    def read(self, source: PackSource, earlier: Pack | None = None) -> Pack:
        """What has not changed since an `earlier` snapshot of the same source is not parsed again."""
        try:
            if source.faults:
                raise CheckError(source.faults)
            if not source.build:
                beside = libraries_beside(source.folder, source.package, source.distribution)
                return self.parse(source, take_snapshot(source.folder, source.record, beside), earlier)
            files, faults = source.build()
            pack = self.parse(source, snapshot_of(files), earlier)
            pack.faults += faults
            return pack
        except CheckError as error:
            return self.broken(source, error.faults)

    def read_kept(self, kept: Kept, blame: Callable[[str, str, str], Fault]) -> Pack:
        """A snapshot from the store. Raises `CheckError` if it is not there, or not as it was."""
        folder, name = self.store.path / kept.digest, f'pack "{kept.pack}" {kept.version}'
        if not folder.is_dir():
            raise CheckError(
                blame("not-synced", f"the locked code of {name} is not in the store", "Run `skillpin sync`.")
            )
        snapshot = take_snapshot(folder)
        if snapshot.digest != kept.digest:
            changed = listed(differences(kept.files, short_hashes(snapshot.hashes)), 5)
            hint = "Run `skillpin sync` to get it again."
            raise CheckError(blame("store-changed", f"the stored code of {name} was changed, in {changed}", hint))
        facts = kept.package, kept.distribution, kept.release
        return self.parse(
            PackSource(kept.pack, folder, "locked", *facts, requires=kept.dependencies, libraries=kept.libraries),
            snapshot,
        )

    def broken(self, source: PackSource, faults: list[Fault]) -> Pack:
        pack = Pack(source, None, self.store, self.kinds)
        pack.faults += [with_owner(fault, source) for fault in faults]
        return pack

    def parse(self, source: PackSource, snapshot: Snapshot, earlier: Pack | None = None) -> Pack:
        pack = Pack(source, snapshot, self.store, self.kinds)
        pack.in_place = self.in_place and source.origin == "working"
        faults: list[Fault] = FaultList()
        name = next((name for name in PACK_FILES if name in pack.files), None)
        if not name:
            raise CheckError(Fault("missing-pack", "there is no pack.yaml", "Restore it.", str(source.folder)))
        node = self._conformed(pack, name, self.pack_schema, faults)
        pack.version, pack.description = _version(node, faults), node.plain("description", "")
        pack.node = node
        _check_identity(node, _name(node, faults), pack, faults)
        types = read_types(node, faults)
        if has_errors(faults):
            raise CheckError(faults)
        known = _unchanged(earlier, pack, name)
        for file in pack.files:
            if posixpath.basename(file).lower() in SKILL_FILES:
                try:
                    self._add(replace(known[file], pack=pack) if file in known else self._skill(pack, file, types))
                except CheckError as error:
                    faults += error.faults
        pack.faults += [with_owner(fault, source) for fault in faults]
        return pack

    @staticmethod
    def _add(skill: Skill) -> None:
        if twin := skill.pack.skills.get(skill.pin):
            message = f"{skill.pin} is defined twice, in {twin.file} and in {skill.file}"
            fault = skill.fault("duplicate-skill", message, "Give one of them another name or version.", ["version"])
            skill = replace(skill, faults=(*twin.faults, *skill.faults, fault))
        skill.pack.skills[skill.pin] = skill

    def _conformed(self, pack: Pack, file: str, shape: FileSchema, faults: list[Fault]) -> Node:
        node = parse_yaml(pack.read(file), pack.source.folder / file, faults)
        shape.validate(node, faults)
        return node

    def _skill(self, pack: Pack, file: str, types: dict[str, Any]) -> Skill:
        faults: list[Fault] = FaultList()
        node = self._conformed(pack, file, self.skill_schema, faults)
        pin = Pin(pack.name, _name(node, faults), _version(node, faults))
        inputs, outputs = (read_fields(node, side, types, faults) for side in ("inputs", "outputs"))
        kind = self._kind(node, faults)
        checks, examples = read_checks(node, faults), read_examples(node, inputs, outputs, faults)
        policy, breaker = read_policy(node, faults), read_breaker(node, faults)
        if kind == "flow" and node.get("isolation"):
            faults.append(
                node.key("isolation").fault(
                    "bad-value", "a flow cannot be isolated", "Set it on the skills that it uses."
                )
            )
        if "." in posixpath.dirname(file):
            faults.append(
                node.fault("bad-name", "the folder of a skill may not have a dot in its name", "Rename it: count_v1.")
            )
        if not all(pin):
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
            concurrency=node.plain("concurrency") and int(node.plain("concurrency")),
            breaker=breaker,
            budget=read_budget(node),
            policy=policy,
            checks=checks,
            examples=examples,
            node=node,
            faults=tuple(with_owner(fault, pack.source) for fault in faults),
        )

    def _kind(self, node: Node, faults: list[Fault]) -> str:
        known = sorted({"flow", *self.kinds})
        given = [key for key in node.keys or () if key in known]
        if len(given) > 1:
            faults.append(
                node.key(given[1]).fault("bad-kind", f"a skill has one kind key, not {listed(given)}", "Keep one.")
            )
        elif not given:
            hint = f"Add one of: {listed(known)}. Any other kind needs its plugin installed."
            faults.append(node.fault("bad-kind", "the skill does not say what implements it", hint))
        for key in node.keys or () if len(given) == 1 else ():
            owners = [name for name, kind in self.kinds.items() if key in kind.options]
            if owners and given[0] not in owners:
                message = f"`{key}` means nothing to a `{given[0]}` skill"
                faults.append(node.key(key).fault("unknown-key", message, f"Remove it. It is for: {listed(owners)}."))
        return given[0] if given else ""

    def close(self) -> None:
        for kind in self.kinds.values():
            kind.close()


def _unchanged(earlier: Pack | None, pack: Pack, pack_file: str) -> dict[str, Skill]:
    if not earlier or earlier.files.get(pack_file) != pack.files[pack_file]:
        return {}
    sound = (skill for skill in earlier.skills.values() if not skill.faults)
    return {skill.file: skill for skill in sound if earlier.files[skill.file] == pack.files.get(skill.file)}


def with_owner(fault: Fault, source: PackSource) -> Fault:
    """A fault of an installed pack names its distribution."""
    if not source.distribution or source.distribution in fault.message:
        return fault
    return replace(fault, message=f"{fault.message} (in {source.distribution} {source.version})")


def _name(owner: Node, faults: list[Fault]) -> str:
    node = owner.get("name")
    if node and not NAME.fullmatch(node.text):
        faults.append(
            node.fault("bad-name", f'"{node.text}" is not a valid name', "Use lower-case letters, digits, _ and -.")
        )
        return ""
    return node.text if node else ""


def _version(owner: Node, faults: list[Fault]) -> str:
    node = owner.get("version")
    if node and not is_version(node.text):
        whole = ".".join([*node.text.lstrip("vV").partition("+")[0].split("."), "0", "0"][:3])
        hint = f"Write three numbers and no build metadata, as in {whole if is_version(whole) else '1.2.0'}."
        faults.append(node.fault("bad-version", f'"{node.text}" is not a SemVer version', hint))
        return ""
    return node.text if node else ""


def _check_identity(node: Node, name: str, pack: Pack, faults: list[Fault]) -> None:
    source = pack.source
    if name and name != source.name:
        message = f'the pack is named "{name}", but its entry point is "{source.name}"'
        faults.append(node.descend(("name",)).fault("pack-name", message, "Make them the same, and reinstall."))
    if pack.version and source.version and name != "std" and not same_version(pack.version, source.version):
        message = f"the pack's version is {pack.version}, but {source.distribution} is installed as {source.version}"
        hint = "Give pack.yaml and pyproject.toml the same version, and reinstall."
        # An editable install keeps its old version number until it is reinstalled.
        severity = "warning" if source.origin == "working" else "error"
        faults.append(node.descend(("version",)).fault("pack-version", message, hint, severity))  # type: ignore[arg-type]


def same_version(semver: str, distribution: str) -> bool:
    """Whether a distribution's version stands for a pack's.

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
