"""One reload: from the workspace that is serving, and the files as they are now, to the next workspace."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from skillpin.checking import check_flows, check_packs
from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors
from skillpin.packs.discovery import current_locations, entry_points
from skillpin.packs.lock import LOCK_FILE, read_lock
from skillpin.packs.pack import Pack
from skillpin.packs.registry import Found, distinct
from skillpin.packs.snapshot import differences
from skillpin.settings import read_settings
from skillpin.workspace import Workspace, discover

_LONGEST_IMPORT = 60


@dataclass
class Reload:
    """Call `read`, then `check`. `held` maps what is kept at its last good state to the faults of its newest.

    `changed` are the areas that differ since `old` was read.
    """

    old: Workspace
    changed: Collection[Path]
    held: dict[str, list[Fault]]
    new: Workspace = field(init=False)
    files: list[Path] = field(default_factory=list)
    packs: list[str] = field(default_factory=list)
    fresh: list[Pack] = field(default_factory=list)
    has_losses: bool = False
    is_refused: bool = False

    def read(self, installs: bool, other_flows: Iterable[Path]) -> None:
        """Take the snapshots. Nothing is imported yet."""
        old = self.new = self.old
        is_lock_held = LOCK_FILE in self.held
        with self._holding("skillpin.yaml"):
            settings = read_settings(old.root, old.plugins.sections())
            if settings.data != old.settings.data:
                self.files.append(old.root / "skillpin.yaml")
                self.new = old.with_settings(settings)
        with self._holding(LOCK_FILE):
            if (old.root / LOCK_FILE in self.changed or is_lock_held) and (
                lock := read_lock(old.root)
            ) != old.registry.lock:
                self.files.append(old.root / LOCK_FILE)
                self.new = self.new.under(lock, old.registry.is_strict)
        self._read_packs(installs)
        self._read_flows(other_flows)
        self.has_losses |= any(map(_is_gone, self.files))

    def _read_packs(self, installs: bool) -> None:
        new, before = self.new, self.old.registry
        if installs:
            invalidate_caches()
            points = entry_points()
            new = replace(new, points=points, locations=current_locations(points))
        found = self._keeping_names(discover(new))
        for name in sorted(found.keys() | before.found.keys()):
            is_retried = name in self.held and not any(
                each.source.folder in self.changed for each in found.get(name, ())
            )
            is_on = name not in new.settings.disabled
            found[name] = distinct(found.get(name, ()))
            found[name] = [
                self._current(each, before.found.get(name, ()), installs) if is_on else each for each in found[name]
            ]
            was, now = (
                {each.loaded: each for each in side.get(name, ()) if each.loaded} for side in (before.found, found)
            )
            if was.keys() != now.keys():
                self.packs.append(name)
                self.fresh += now.keys() - was.keys()
                self.has_losses |= len(now) < len(was) or not all(pack.digest for pack in now)
                old_files, new_files = (
                    {f"{p.source.folder}/{n}": h for p in side for n, h in p.files.items()} for side in (was, now)
                )
                self.files += [] if is_retried else map(Path, differences(old_files, new_files))
        stored = {key: pack for key, pack in before.stored.items() if pack.digest in new.registry.lock.snapshots}
        stored = stored if new.registry.reader is before.reader else {}
        self.new = replace(
            new, registry=replace(new.registry, found={k: v for k, v in found.items() if v}, stored=stored)
        )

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
        found.loaded = self.new.registry.reader.read(found.source, twin.loaded if twin else None)
        return (
            twin if twin and (twin.pack.digest, twin.pack.faults) == (found.pack.digest, found.pack.faults) else found
        )

    def _read_flows(self, others: Iterable[Path]) -> None:
        contents = {}
        for path in dict.fromkeys([*self.new.flows(), *others]):
            with suppress(OSError):
                contents[path] = path.read_bytes()
        known = self.old.contents
        self.files += [path for path in {**known, **contents} if known.get(path) != contents.get(path)]
        for path in known:
            self.held.pop(str(path), None)
        self.new = replace(self.new, contents=contents)

    def check(self) -> None:
        """Import and check what changed.

        Each pack and each flow that an edit broke goes back to its last good state.
        """
        for name in self.packs:
            self.held.pop(name, None)
            packs = [pack for pack in self.fresh if pack.name == name]
            faults = [*self.new.registry.clashes(name), *_errors(self.new, packs)]
            earlier = self.old.registry.packs(name) if faults and name in self.old.registry.found else []
            if any(pack.digest for pack in earlier) and not _keys(faults) <= _keys(
                [*self.old.registry.clashes(name), *_errors(self.old, earlier)]
            ):
                self.held[name] = faults
                found = {**self.new.registry.found, name: self.old.registry.found[name]}
                self.new = replace(self.new, registry=replace(self.new.registry, found=found))
        for path, content in self.old.contents.items():
            if self.new.contents.get(path, content) != content and has_errors(
                faults := list(check_flows(self.new, [path]))
            ):
                kept = replace(self.new, contents={**self.new.contents, path: content})
                if not has_errors(check_flows(kept, [path])):
                    self.held[str(path)], self.new = faults, kept

    @contextmanager
    def _holding(self, name: str) -> Iterator[None]:
        before = self.held.pop(name, None)
        try:
            yield
        except CheckError as error:
            self.held[name] = error.faults
            self.is_refused |= before != error.faults

    def store(self) -> None:
        for pack in self.fresh:
            if pack.digest:
                _ = pack.folder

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


def _is_gone(path: Path) -> bool:
    """An empty file counts, since a save begins by emptying it."""
    try:
        return not path.stat().st_size
    except OSError:
        return True


def _errors(workspace: Workspace, packs: list[Pack]) -> list[Fault]:
    """On a thread of its own, so that an import that never ends does not end reloading."""
    outcome: list[list[Fault] | BaseException] = []

    def check() -> None:
        try:
            outcome.append([fault for fault in check_packs(workspace.registry, packs) if fault.severity == "error"])
        except BaseException as error:
            outcome.append(error)

    thread = threading.Thread(target=check, name="skillpin-import", daemon=True)
    thread.start()
    thread.join(_LONGEST_IMPORT)
    if not outcome:
        message = f'importing pack "{packs[0].name}" takes over {_LONGEST_IMPORT} s'
        return [Fault("import-failed", message, "Move slow work out of the top of its modules.")]
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


def _keys(faults: Iterable[Fault]) -> set[tuple[str | None, str, str]]:
    return {(fault.file, fault.code, fault.message) for fault in faults}
