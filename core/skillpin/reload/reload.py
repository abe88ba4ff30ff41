"""One reload: from the workspace that is serving, and the files as they are now, to the next workspace."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import invalidate_caches
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors
from skillpin.packs.discovery import current_locations, entry_points
from skillpin.packs.flow_files import is_python
from skillpin.packs.lock import LOCK_FILE, read_lock
from skillpin.packs.pack import FLOW_PACK, Pack
from skillpin.packs.registry import LazyPack, distinct
from skillpin.packs.snapshot import differences, take_snapshot
from skillpin.pins import NAME, Pin
from skillpin.reload.imports import SlowImports, still_importing
from skillpin.reload.verdicts import Verdicts
from skillpin.state import EventData
from skillpin.workspace.checking import check_flows
from skillpin.workspace.settings import read_settings
from skillpin.workspace.workspace import Workspace, discover
from skillpin.yaml.loader import yaml_bytes


@dataclass
class Reload:
    """Builds the next workspace. Call `read`, and then `check`.

    Attributes:
        old: The workspace that is serving.
        changed: The watched areas that differ since `old` was read.
        held: What stays at its last good state (a pack, a flow, the settings or the lock), with its newest faults.
        verdicts: What earlier checks found, and need not be found again.
        busy: The files that are written all the time.
        new: The next workspace.
        files: The files that have changed.
        packs: The names of the packs that have changed.
        pack_files: For each of those, its files that have changed.
        fresh: The packs that were read anew.
        has_losses: Something has gone or is empty, which may be the first half of a save.
        is_refused: The settings or the lock have new faults.
    """

    old: Workspace
    changed: Collection[Path]
    held: dict[str, list[Fault]]
    imports: SlowImports
    verdicts: Verdicts
    busy: Collection[Path] = ()
    new: Workspace = field(init=False)
    files: list[Path] = field(default_factory=list)
    packs: list[str] = field(default_factory=list)
    pack_files: dict[str, list[Path]] = field(default_factory=dict)
    fresh: list[Pack] = field(default_factory=list)
    has_losses: bool = False
    is_refused: bool = False

    def read(self, *, has_installs: bool, other_flows: Mapping[Path, str]) -> None:
        """Take the snapshots. Nothing is imported yet.

        Args:
            has_installs: Something was installed or removed, so the entry points are read again.
            other_flows: The flows outside the project's folders, each with its text at first use.
        """
        old = self.new = self.old
        is_lock_held = LOCK_FILE in self.held
        with self._holding_on_fault("skillpin.yaml"):
            settings = read_settings(old.root, old.plugins.sections())
            if settings.data != old.settings.data:
                self.files.append(old.root / "skillpin.yaml")
                self.new = old.with_settings(settings)
        with self._holding_on_fault(LOCK_FILE):
            lock = read_lock(old.root) if is_lock_held or old.root / LOCK_FILE in self.changed else old.registry.lock
            if lock != old.registry.lock:
                self.files.append(old.root / LOCK_FILE)
                self.new = self.new.under(lock, old.registry.is_strict)
        self._read_packs(has_installs)
        self._read_flows(other_flows)
        self.has_losses |= any(map(_is_gone, self.files))

    def _read_packs(self, has_installs: bool) -> None:
        before = self.old.registry
        if has_installs:
            invalidate_caches()
            points = entry_points()
            self.new = replace(self.new, points=points, locations=current_locations(points))
        found = self._with_old_names(discover(self.new))
        for name in self.held.keys() - found.keys():
            if NAME.fullmatch(name):  # A pack that was removed before it ever went live.
                del self.held[name]
        for name in sorted(found.keys() | before.found.keys()):
            earlier = before.found.get(name, ())
            now = distinct(found.pop(name, ()))
            is_retried = name in self.held and not any(map(self._is_changed, now))
            if name not in self.new.settings.disabled:
                now = [self._current(lazy, earlier, has_installs) for lazy in now]
            self._compare(name, _loaded(earlier), _loaded(now), is_retried)
            if now:
                found[name] = now
        locked = self.new.registry.lock.snapshots if self._has_same_kinds else ()
        stored = {key: self._reconfigured(pack) for key, pack in before.stored.items() if pack.digest in locked}
        self.new = replace(self.new, registry=replace(self.new.registry, found=found, stored=stored))

    def _is_changed(self, lazy: LazyPack) -> bool:
        return any(place in self.changed for place in lazy.source.places)

    @property
    def _has_same_kinds(self) -> bool:
        return self.new.registry.reader.kinds is self.old.registry.reader.kinds

    def _has_todays_config(self, pack: Pack) -> bool:
        return pack.provided.has_same_config(self.new.registry.reader.provisions.of(pack.name))

    def _reconfigured(self, stored: Pack) -> Pack:
        """Return a snapshot from the store as it is or, if its config has changed, as a pack that has the new one."""
        if self._has_todays_config(stored):
            return stored
        try:
            pack = self.new.registry.reader.parse(stored.source, take_snapshot(stored.folder), stored)
        except CheckError as error:
            self.held[stored.name] = error.faults
            return stored
        self.fresh.append(pack)
        if pack.name not in self.packs:
            self.packs.append(pack.name)
        return pack

    def _compare(self, name: str, was: set[Pack], now: set[Pack], is_retried: bool) -> None:
        """Note what differs between the packs of one name."""
        if was != now:
            self.packs.append(name)
            self.fresh += now - was
            self.has_losses |= len(now) < len(was) or not all(pack.digest for pack in now)
            # A file that was made up is on no disk, and must not pass for one that was lost.
            built = _hashes(pack for pack in now if pack.source.build or not pack.source.has_pack_file)
            changed = [] if is_retried else differences(_hashes(was), _hashes(now))
            self.pack_files[name] = [Path(file) for file in changed if file not in built or Path(file).exists()]
            self.files += self.pack_files[name]

    def _with_old_names(self, found: dict[str, list[LazyPack]]) -> dict[str, list[LazyPack]]:
        """Give a pack its old name back if its pack.yaml is too broken to tell it. Such a pack has not been renamed."""
        old_names = {pack.source.path: pack.name for pack in self.old.registry.loaded() if pack.digest}
        reader = self.new.registry.reader
        by_name = defaultdict(list)
        for same_name in found.values():
            for lazy in same_name:
                old_name = lazy.name if lazy.is_remote else old_names.get(lazy.source.path, lazy.name)
                if old_name != lazy.name and not reader.read(lazy.source).digest:
                    by_name[old_name].append(LazyPack.at(replace(lazy.source, name=old_name), reader))
                else:
                    by_name[lazy.name].append(lazy)
        return dict(by_name)

    def _current(self, found: LazyPack, earlier: Iterable[LazyPack], has_installs: bool) -> LazyPack:
        """Return the earlier pack if nothing about it has changed, so that it stays imported. Else read it anew."""
        if found.is_remote:
            return self._current_release(found, earlier)
        same = None
        if self._has_same_kinds:
            same = next((lazy for lazy in earlier if lazy.loaded and lazy.source == found.source), None)
        if (has_installs and same and same.pack.errors()) or (
            same and not self._has_todays_config(same.pack)
        ):  # It may have lacked a library.
            same = None
        # What held an edit back may have been fixed elsewhere, so that is always tried again.
        elif same and not self._is_changed(found) and found.name not in self.held:
            return same
        self.held.pop(found.name, None)
        pack = self.new.registry.reader.read(found.source, same.loaded if same else None)
        if same and (same.pack.digest, same.pack.faults) == (pack.digest, pack.faults):
            return same
        found.loaded = self.imports.same_pack(pack, self.busy, has_installs) or pack
        return found

    def _current_release(self, found: LazyPack, earlier: Iterable[LazyPack]) -> LazyPack:
        """Do the same for an isolated release, which is installed only when it is needed."""
        requirement = self.new.settings.isolated[found.name]
        if requirement != self.old.settings.isolated.get(found.name) or not self._has_same_kinds:
            return found
        self.held.pop(found.name, None)
        same = next(iter(earlier))
        if not same.loaded:
            return same if self.new.registry.reader is self.old.registry.reader else found
        if self._has_todays_config(same.loaded):
            return same
        found.loaded = self.new.registry.reader.read(same.source)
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
        self.new = replace(self.new, contents=contents, helpers={})
        self._read_helpers()

    def _read_helpers(self) -> None:
        """Read what each Python flow imports. A flow that is as it was stays imported, unless a library may differ."""
        helpers = {}
        for path in filter(is_python, self.new.contents):
            with suppress(CheckError):  # Checking the flow reports it.
                helpers[path] = self.new.flow_files(path, {}).helpers
        self.new = replace(self.new, helpers=helpers)
        for path, before in self.old.helpers.items():
            now = helpers.get(path, {})
            self.files += [file for file in before if before[file] != now.get(file) and file not in self.files]
        if self.new.registry.reader is self.old.registry.reader and self.new.points is self.old.points:
            unchanged = tuple(f"{FLOW_PACK} {path} " for path in helpers if not self._is_edited(path))
            stored = list(self.old.registry.stored.items())
            self.new.registry.stored.update((key, pack) for key, pack in stored if key.startswith(unchanged))

    def _is_edited(self, flow: Path) -> bool:
        """Return whether a flow that was there before has another file or other helpers."""
        old, new = self.old, self.new
        if flow not in old.contents or flow not in new.contents:
            return False
        return (old.contents[flow], old.helpers.get(flow)) != (new.contents[flow], new.helpers.get(flow))

    def check(self) -> None:
        """Import and check what changed. Each pack or flow that an edit broke goes back to its last good state."""
        for name in self.packs:
            self._check_pack(name)
        for path, content in self.old.contents.items():
            if self._is_edited(path):
                self._check_flow(path, content)

    def _check_pack(self, name: str) -> None:
        self.held.pop(name, None)
        faults = self._reasons_to_hold(name)
        if not faults:
            return
        self.held[name] = faults
        found = {other: packs for other, packs in self.new.registry.found.items() if other != name}
        if name in self.old.registry.found:
            found[name] = self.old.registry.found[name]
        stored = {
            key: self.old.registry.stored.get(key, pack) if pack.name == name else pack
            for key, pack in self.new.registry.stored.items()
        }
        self.new = replace(self.new, registry=replace(self.new.registry, found=found, stored=stored))

    def _check_flow(self, path: Path, old_content: bytes) -> None:
        helpers = {**self.new.helpers, path: self.old.helpers[path]} if path in self.old.helpers else self.new.helpers
        unedited = replace(self.new, contents={**self.new.contents, path: old_content}, helpers=helpers)
        faults = self.imports.faults(partial(_newly_broken, path, self.new, unedited))
        if faults is None:
            faults = [still_importing("the packs of this flow", path)]
        if faults:
            self.held[str(path)] = faults
            self.new = unedited

    def _reasons_to_hold(self, name: str) -> list[Fault]:
        """Return the faults for which the packs of this name stay as they were. Only new errors count."""
        packs = [pack for pack in self.fresh if pack.name == name]
        serving = _loaded(self.old.registry.found.get(name, ()))
        if faults := self._store(packs) or _lost_skills(serving, packs):
            return faults
        errors = self.imports.faults(partial(self._errors, self.new, name, packs), name, packs)
        if errors is None:
            return [still_importing(f'pack "{name}"', packs[0].source.path if packs else self.new.root)]
        earlier = self.old.registry.packs(name) if errors else []
        if errors and any(pack.source.origin == "locked" for pack in packs):
            earlier += [pack for pack in self.old.registry.stored.values() if pack.name == name]
        if not any(pack.digest for pack in earlier):  # No errors, or no good state to go back to.
            return []
        known = self.imports.faults(partial(self._errors, self.old, name, earlier)) or []
        return errors if _keys(errors) - _keys(known) else []

    def _errors(self, workspace: Workspace, name: str, packs: list[Pack]) -> list[Fault]:
        serving = _loaded(self.old.registry.found.get(name, ()))
        return [*workspace.registry.name_clashes(name), *self.verdicts.errors(workspace, packs, serving)]

    @contextmanager
    def _holding_on_fault(self, name: str) -> Iterator[None]:
        """Keep the last good state of the file `name` if the block raises `CheckError`."""
        before = self.held.pop(name, None)
        try:
            yield
        except CheckError as error:
            self.held[name] = error.faults
            self.is_refused |= before != error.faults

    def store(self) -> None:
        """Write the snapshots ahead of `check`, which reports those that cannot be written."""
        self._store(self.fresh)

    def _store(self, packs: Iterable[Pack]) -> list[Fault]:
        try:
            for pack in set(packs) - self.imports.packs:
                if pack.digest:
                    pack.store_snapshot()
        except CheckError as error:
            return error.faults
        return []

    def summary(self) -> EventData:
        """Describe what has changed, for the event of this reload."""
        before, after = self._pins_in(self.old), self._pins_in(self.new)
        return {
            "files": sorted(map(str, self.files)),
            "packs": [name for name in self.packs if name not in self.held],
            "added": sorted(map(str, after - before)),
            "removed": sorted(map(str, before - after)),
            "held": sorted(self.held),
            "held_files": sorted(map(str, self._held_files().intersection(self.files))),
        }

    def _held_files(self) -> set[Path]:
        """Return the changed files of the packs that are held, and all files of the flows that are."""
        files = {file for name in self.held for file in self.pack_files.get(name, ())}
        for path in self.new.contents:
            if str(path) in self.held:
                files |= {path, *self.new.helpers.get(path, ())}
        return files

    def _pins_in(self, workspace: Workspace) -> set[Pin]:
        return {pin for name in self.packs for pack in workspace.registry.packs(name) for pin in pack.skills}


def _loaded(found: Iterable[LazyPack]) -> set[Pack]:
    return {lazy.loaded for lazy in found if lazy.loaded}


def _hashes(packs: Iterable[Pack]) -> dict[str, str]:
    return {f"{pack.source.folder}/{name}": hashed for pack in packs for name, hashed in pack.files.items()}


def _is_gone(path: Path) -> bool:
    """Return whether a file is missing or empty. A save begins by emptying it."""
    try:
        return not path.stat().st_size
    except OSError:
        return True


def _newly_broken(flow: Path, edited: Workspace, unedited: Workspace) -> list[Fault]:
    """Return the faults of an edited flow, if it has errors and would have none without the edit."""
    faults = list(check_flows(edited, [flow]))
    return faults if has_errors(faults) and not has_errors(check_flows(unedited, [flow])) else []


def _lost_skills(was: Collection[Pack], now: Collection[Pack]) -> list[Fault]:
    """Return errors if a pack that a plugin builds has lost a skill that is serving.

    `PackSource.build` only warns when it leaves a broken file out. For a serving skill, that must hold the edit back.
    """
    built = [pack for pack in now if pack.source.build and pack.digest]
    lost_pins = {pin for pack in was for pin in pack.skills} - {pin for pack in now for pin in pack.skills}
    if not built or not lost_pins:
        return []
    lost_files = [Path(file) for file in _hashes(was).keys() - _hashes(now).keys()]
    places = {place for file in lost_files for place in (file, *file.parents)} - {pack.source.folder for pack in built}
    return [
        replace(fault, severity="error")
        for pack in built
        for fault in pack.faults
        if fault.file and Path(os.path.abspath(fault.file)) in places
    ]


def _keys(faults: Iterable[Fault]) -> set[tuple[str | None, str, str]]:
    return {(fault.file, fault.code, fault.message) for fault in faults}
