"""One reload: from the workspace that is serving, and the files as they are now, to the next workspace."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors
from skillpin.packs.discovery import current_locations, entry_points
from skillpin.packs.lock import LOCK_FILE, read_lock
from skillpin.packs.pack import Pack
from skillpin.packs.registry import Found, distinct
from skillpin.packs.snapshot import differences
from skillpin.pins import NAME
from skillpin.reload.imports import SlowImports, still_importing
from skillpin.workspace.checking import check_flows, check_packs
from skillpin.workspace.settings import read_settings
from skillpin.workspace.workspace import Workspace, discover
from skillpin.yaml.loader import yaml_bytes


@dataclass
class Reload:
    """Call `read`, then `check`. `held` maps what is kept at its last good state to the faults of its newest.

    `changed` are the areas that differ since `old` was read, and `busy` the files that are written all the time.
    """

    old: Workspace
    changed: Collection[Path]
    held: dict[str, list[Fault]]
    imports: SlowImports
    busy: Collection[Path] = ()
    new: Workspace = field(init=False)
    files: list[Path] = field(default_factory=list)
    packs: list[str] = field(default_factory=list)
    fresh: list[Pack] = field(default_factory=list)
    has_losses: bool = False
    is_refused: bool = False

    def read(self, installs: bool, other_flows: Mapping[Path, str]) -> None:
        """Take the snapshots. Nothing is imported yet. `other_flows` lie elsewhere; each has its text at first use."""
        old = self.new = self.old
        is_lock_held = LOCK_FILE in self.held
        with self._holding("skillpin.yaml"):
            settings = read_settings(old.root, old.plugins.sections())
            if settings.data != old.settings.data:
                self.files.append(old.root / "skillpin.yaml")
                self.new = old.with_settings(settings)
        with self._holding(LOCK_FILE):
            lock = read_lock(old.root) if is_lock_held or old.root / LOCK_FILE in self.changed else old.registry.lock
            if lock != old.registry.lock:
                self.files.append(old.root / LOCK_FILE)
                self.new = self.new.under(lock, old.registry.is_strict)
        self._read_packs(installs)
        self._read_flows(other_flows)
        self.has_losses |= any(map(_is_gone, self.files))

    def _read_packs(self, installs: bool) -> None:
        before = self.old.registry
        if installs:
            invalidate_caches()
            points = entry_points()
            self.new = replace(self.new, points=points, locations=current_locations(points))
        found = self._keeping_names(discover(self.new))
        for name in self.held.keys() - found.keys():
            if NAME.fullmatch(name):  # A pack that was removed before it ever went live.
                del self.held[name]
        for name in sorted(found.keys() | before.found.keys()):
            earlier, now = before.found.get(name, ()), distinct(found.pop(name, ()))
            is_retried = name in self.held and not any(each.source.folder in self.changed for each in now)
            if name not in self.new.settings.disabled:
                now = [self._current(each, earlier, installs) for each in now]
            self._compare(name, _loaded(earlier), _loaded(now), is_retried)
            if now:
                found[name] = now
        locked = self.new.registry.lock.snapshots if self.new.registry.reader is before.reader else ()
        stored = {key: pack for key, pack in before.stored.items() if pack.digest in locked}
        self.new = replace(self.new, registry=replace(self.new.registry, found=found, stored=stored))

    def _compare(self, name: str, was: set[Pack], now: set[Pack], is_retried: bool) -> None:
        if was != now:
            self.packs.append(name)
            self.fresh += now - was
            self.has_losses |= len(now) < len(was) or not all(pack.digest for pack in now)
            # A file that `build` made up is on no disk, and must not pass for one that was lost.
            built = _hashes(pack for pack in now if pack.source.build)
            changed = [] if is_retried else differences(_hashes(was), _hashes(now))
            self.files += [Path(file) for file in changed if file not in built or Path(file).exists()]

    def _keeping_names(self, found: dict[str, list[Found]]) -> dict[str, list[Found]]:
        """A pack whose pack.yaml is too broken to tell its name has not been renamed."""
        names = {pack.source.folder: pack.name for pack in self.old.registry.loaded() if pack.digest}
        reader, named = self.new.registry.reader, defaultdict(list)
        for each in (each for same_name in found.values() for each in same_name):
            name = each.name if each.is_remote else names.get(each.source.folder, each.name)
            is_lost = name != each.name and not reader.read(each.source).digest
            named[name if is_lost else each.name].append(
                Found.at(replace(each.source, name=name), reader) if is_lost else each
            )
        return dict(named)

    def _current(self, found: Found, earlier: Iterable[Found], installs: bool) -> Found:
        """The earlier one if nothing about the pack has changed, so that it stays imported."""
        is_same_reader = self.new.registry.reader is self.old.registry.reader
        if found.is_remote:
            is_same = self.new.settings.isolated[found.name] == self.old.settings.isolated.get(found.name)
            return next(iter(earlier)) if is_same and is_same_reader else found
        twin = next((each for each in earlier if each.loaded and each.source == found.source and is_same_reader), None)
        if installs and twin and twin.pack.errors():  # It may have lacked a library.
            twin = None
        # What held an edit back may have been mended elsewhere, so that is always tried again.
        elif twin and found.source.folder not in self.changed and found.name not in self.held:
            return twin
        self.held.pop(found.name, None)
        pack = self.new.registry.reader.read(found.source, twin.loaded if twin else None)
        if twin and (twin.pack.digest, twin.pack.faults) == (pack.digest, pack.faults):
            return twin
        found.loaded = self.imports.twin(pack, self.busy, installs) or pack
        return found

    def _read_flows(self, others: Mapping[Path, str]) -> None:
        contents = {}
        for path in dict.fromkeys([*self.new.flows(), *others]):
            with suppress(OSError):
                contents[path] = yaml_bytes(path)
        known = self.old.contents
        first = {path: text.encode() for path, text in others.items() if path in contents}
        self.files += [path for path in {**known, **contents} if known.get(path, first.get(path)) != contents.get(path)]
        for path in known:
            self.held.pop(str(path), None)
        self.new = replace(self.new, contents=contents)

    def check(self) -> None:
        """Import and check what changed.

        Each pack and each flow that an edit broke goes back to its last good state.
        """
        for name in self.packs:
            self.held.pop(name, None)
            if faults := self._reasons_to_hold(name):
                self.held[name] = faults
                found = {each: same_name for each, same_name in self.new.registry.found.items() if each != name}
                if name in self.old.registry.found:
                    found[name] = self.old.registry.found[name]
                self.new = replace(self.new, registry=replace(self.new.registry, found=found))
        for path, content in self.old.contents.items():
            if self.new.contents.get(path, content) != content:
                kept = replace(self.new, contents={**self.new.contents, path: content})
                faults_of_flow = self.imports.faults(partial(_newly_broken, path, self.new, kept))
                if faults_of_flow is None:
                    faults_of_flow = [still_importing("the packs of this flow", path)]
                if faults_of_flow:
                    self.held[str(path)], self.new = faults_of_flow, kept

    def _reasons_to_hold(self, name: str) -> list[Fault]:
        """The faults for which the packs of this name stay as they were. Empty if they can go live."""
        packs = [pack for pack in self.fresh if pack.name == name]
        if faults := self._store(packs) or _lost_skills(_loaded(self.old.registry.found.get(name, ())), packs):
            return faults
        errors = self.imports.faults(partial(_errors, self.new, name, packs), name, packs)
        if errors is None:
            return [still_importing(f'pack "{name}"', packs[0].source.folder if packs else self.new.root)]
        earlier = self.old.registry.packs(name) if errors else []
        if not any(pack.digest for pack in earlier):
            return []
        known = self.imports.faults(partial(_errors, self.old, name, earlier)) or []
        return errors if _keys(errors) - _keys(known) else []

    @contextmanager
    def _holding(self, name: str) -> Iterator[None]:
        before = self.held.pop(name, None)
        try:
            yield
        except CheckError as error:
            self.held[name] = error.faults
            self.is_refused |= before != error.faults

    def store(self) -> None:
        """Write the snapshots ahead of `check`, which tells of those that cannot be written."""
        self._store(self.fresh)

    def _store(self, packs: Iterable[Pack]) -> list[Fault]:
        try:
            for pack in set(packs) - self.imports.packs:
                if pack.digest:
                    _ = pack.folder
        except CheckError as error:
            return error.faults
        return []

    def summary(self) -> dict[str, Any]:
        was, now = (
            {pin for name in self.packs for pack in side.registry.packs(name) for pin in pack.skills}
            for side in (self.old, self.new)
        )
        return {
            "files": sorted(map(str, self.files)),
            "packs": [name for name in self.packs if name not in self.held],
            "added": sorted(map(str, now - was)),
            "removed": sorted(map(str, was - now)),
            "held": sorted(self.held),
        }


def _loaded(found: Iterable[Found]) -> set[Pack]:
    return {each.loaded for each in found if each.loaded}


def _hashes(packs: Iterable[Pack]) -> dict[str, str]:
    return {f"{pack.source.folder}/{name}": hashed for pack in packs for name, hashed in pack.files.items()}


def _is_gone(path: Path) -> bool:
    """An empty file counts, since a save begins by emptying it."""
    try:
        return not path.stat().st_size
    except OSError:
        return True


def _errors(workspace: Workspace, name: str, packs: list[Pack]) -> list[Fault]:
    faults = check_packs(workspace.registry, packs)
    return [*workspace.registry.clashes(name), *(fault for fault in faults if fault.severity == "error")]


def _newly_broken(flow: Path, edited: Workspace, unedited: Workspace) -> list[Fault]:
    """The faults of an edited flow, if it has errors and would have none without the edit."""
    faults = list(check_flows(edited, [flow]))
    return faults if has_errors(faults) and not has_errors(check_flows(unedited, [flow])) else []


def _lost_skills(was: Collection[Pack], now: Collection[Pack]) -> list[Fault]:
    """The warnings by which `build` leaves out the file of a skill that is serving, as errors."""
    built = [pack for pack in now if pack.source.build and pack.digest]
    if not built or {pin for pack in was for pin in pack.skills} <= {pin for pack in now for pin in pack.skills}:
        return []
    lost = [Path(file) for file in _hashes(was).keys() - _hashes(now).keys()]
    places = {place for file in lost for place in (file, *file.parents)} - {pack.source.folder for pack in built}
    return [
        replace(fault, severity="error")
        for pack in built
        for fault in pack.faults
        if fault.file and Path(os.path.abspath(fault.file)) in places
    ]


def _keys(faults: Iterable[Fault]) -> set[tuple[str | None, str, str]]:
    return {(fault.file, fault.code, fault.message) for fault in faults}
