"""Writes imported skills and types into a working pack, and raises the versions of what has changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import semver

import skillpin
from skillpin_plugins.http.endpoint import PLACEHOLDER
from skillpin_plugins.http.openapi.bumps import Renewal, bumps_of, largest
from skillpin_plugins.http.openapi.drafts import Draft
from skillpin_plugins.http.openapi.operations import Operation
from skillpin_plugins.http.openapi.pack_file import with_types, with_version
from skillpin_plugins.sdk.remote.kind import remote_name
from skillpin_plugins.sdk.remote.pack_files import (
    Status,
    WrittenPack,
    edited_warning,
    path_for,
    status_of,
    working_pack,
    write_file,
)
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.terminal import has_errors
from skillpin_plugins.sdk.yaml_text import dump

_FIRST_VERSION = "1.0.0"
# Just below the limits of a pack, which must also hold its pack.yaml.
_MAX_SKILLS = 19_000
_MAX_BYTES = 240 * 2**20
_IMPORT_LESS = "Import a part of the description into each pack, with `--tag`."


class PackWriter:
    """Writes one pack. Files and types that were edited are kept, unless `force`.

    Attributes:
        old_skills: The pack's skills that call its service, by name. Of several versions it has the one to renew.

    Raises:
        CheckError: The name is not valid or is taken, or the pack's pack.yaml has errors.
    """

    def __init__(self, project: skillpin.Project, name: str, *, force: bool) -> None:
        self._project = project
        self._name = name
        self._force = force
        self._old = working_pack(project, name)
        if self._old and not self._old.version:
            raise skillpin.CheckError(self._old.faults)
        self._folder = self._old.source.folder if self._old else project.folder_for("packs") / name
        self._pack_file = "pack.yml" if self._old and "pack.yaml" not in self._old.files else "pack.yaml"
        all_old = list(self._old.skills.values()) if self._old else []
        self._namesakes: dict[str, list[skillpin.Skill]] = {}
        for skill in all_old:
            self._namesakes.setdefault(skill.pin.skill, []).append(skill)
        self.old_skills = {
            skill.pin.skill: skill
            for skill in all_old
            if remote_name(skill) == name and self._folder / skill.file == self._path(skill.pin.skill)
        }

    def write(self, drafts: Sequence[Draft], types: dict[str, Any], title: str) -> WrittenPack:
        """Write the skills and the types. `title` describes the pack if it is new."""
        if len(drafts) > _MAX_SKILLS or sum(len(draft.body.encode()) for draft in drafts) > _MAX_BYTES:
            message = f"the pack would have over {_MAX_SKILLS:,} skills or {_MAX_BYTES // 2**20} MB"
            raise skillpin.CheckError(skillpin.Fault("limit", message, _IMPORT_LESS))
        written = WrittenPack(self._name)
        pack_path = self._folder / self._pack_file
        old_manifest = self._old_manifest(title)
        manifest, kept_types = with_types(old_manifest, types, force=self._force)
        new_types = _types_in(manifest, pack_path)
        written.faults += [edited_warning(pack_path, f'the type "{name}"') for name in kept_types]

        statuses = {draft.name: self._status(draft) for draft in drafts}
        has_changes = manifest != old_manifest or "updated" in statuses.values()
        bumps = {}
        if self._old and has_changes:
            old_types = _types_in(old_manifest, pack_path)
            bumps = bumps_of(self._project, self._renewals(drafts, statuses), old_types, new_types)
        for draft in drafts:
            self._write_skill(draft, statuses[draft.name], bumps.get(draft.name), written)

        # It comes last. After a kill before it, the next import still sees what its types change.
        pack_bumps = [*bumps.values(), *(["minor"] if "created" in statuses.values() else [])]
        if not self._old:
            write_file(pack_path, manifest)
        elif has_changes or pack_bumps:
            version = _raised(self._old.version, largest(pack_bumps) or "patch")
            write_file(pack_path, with_version(manifest, version))
        return written

    def withdrawn(self, offered: Sequence[Operation]) -> Iterator[skillpin.Fault]:
        """Yield a warning for each skill whose request the description no longer has."""
        routes = {_route(operation.method, operation.path) for operation in offered}
        names = {operation.name for operation in offered}
        for name, skill in self.old_skills.items():
            if name not in names and _route(skill.spec.get("method", "GET"), skill.spec.get("path", "")) not in routes:
                hint = "Delete its folder once no flow uses it."
                yield skill.fault("remote-drift", f"the description has no {skill.pin}", hint, severity="warning")

    def _old_manifest(self, title: str) -> str:
        if self._old:
            return self._old.read(self._pack_file).decode("utf-8-sig").replace("\r\n", "\n")
        description = title or f'What the service "{self._name}" offers.'
        return dump({"name": self._name, "version": _FIRST_VERSION, "description": description})

    def _path(self, name: str) -> Path:
        return path_for(name, self._folder, self._namesakes.get(name, ()))

    def _version(self, name: str) -> str:
        return self.old_skills[name].pin.version if name in self.old_skills else _FIRST_VERSION

    def _status(self, draft: Draft) -> Status:
        return status_of(self._path(draft.name), draft.text(self._version(draft.name)), force=self._force)

    def _write_skill(self, draft: Draft, status: Status, bump: str | None, written: WrittenPack) -> None:
        path, version = self._path(draft.name), self._version(draft.name)
        name = f"{self._name}/{draft.name}"
        if bump:
            old_version, version, status = version, _raised(version, bump), "updated"
            message = f"{name} has a {bump} change, so it went from {old_version} to {version}"
            hint = "`skillpin upgrade` moves the flows that it still fits."
            written.faults.append(skillpin.Fault("version-raised", message, hint, str(path), severity="warning"))
        if status == "kept":
            written.faults.append(edited_warning(path))
        elif status != "unchanged":
            write_file(path, draft.text(version))
        written.skills.append({"pin": f"{name}@{version}", "file": str(path), "status": status})

    def _renewals(self, drafts: Sequence[Draft], statuses: dict[str, Status]) -> list[Renewal]:
        """Return the drafts that replace a skill, each with that skill. One with errors cannot be compared."""
        olds = ((self.old_skills.get(draft.name), draft) for draft in drafts if statuses[draft.name] != "kept")
        return [Renewal(old, draft) for old, draft in olds if old and not has_errors(old.faults)]


def _types_in(manifest: str, path: Path) -> Json:
    """Return the types in the text of a pack.yaml. Raise `CheckError` if skillpin could not read it."""
    try:
        types: Json = skillpin.load_yaml(manifest.encode(), str(path)).get("types") or {}
    except skillpin.CheckError as error:
        cause = error.faults[0]
        hint = "Write `types:` there as a block, with each name indented by two spaces."
        if cause.code == "limit":
            hint = _IMPORT_LESS
        message = f"cannot add the types, so nothing was written: {cause.message}"
        raise skillpin.CheckError(skillpin.Fault(cause.code, message, hint, str(path))) from None
    return types


def _raised(version: str, bump: str) -> str:
    return str(semver.Version.parse(version).next_version(bump))


def _route(method: str, path: str) -> tuple[str, str]:
    return method.upper(), PLACEHOLDER.sub("{}", path).removeprefix("/")
