"""The store: each snapshot in a folder named by its digest."""

import os
import secrets
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError
from skillpin.packs.environments import Environments, unused_environments
from skillpin.packs.shipped_store import ShippedStore
from skillpin.packs.snapshot import Snapshot, folders_of, take_snapshot


class Store:
    """The snapshots on disk: those in the state folder, which are the ones that run, and any that are shipped."""

    def __init__(self, state_folder: StateFolder, environments_for: Callable[[str], Environments]) -> None:
        self.state_folder = state_folder
        self.path = state_folder.path / "store"
        self.shipped = ShippedStore.find(state_folder)
        self._environments_for = environments_for

    def environments_for(self, pack_name: str) -> Environments:
        """Return what isolates that pack. Raises `CheckError`."""
        if self.shipped:
            self.shipped.copy_out_environments()
        return self._environments_for(pack_name)

    def find(self, digest: str) -> Path | None:
        """Return the folder from which to read a snapshot, if there is one. It may have been changed."""
        stores = [self.shipped.path, self.path] if self.shipped else [self.path]
        return next((store / digest for store in stores if (store / digest).is_dir()), None)

    def ship(self, digests: Collection[str]) -> None:
        """Copy these snapshots and their environments to the shipped store, if there is one. Raises `CheckError`."""
        if not self.shipped:
            return
        for digest in digests:
            source, target = self.path / digest, self.shipped.path / digest
            if not is_intact(target) and is_intact(source):
                with self.shipped.writing():
                    place_snapshot(take_snapshot(source), target, self.state_folder)
        self.shipped.add_environments(digests)

    def put(self, snapshot: Snapshot) -> Path:
        """Write the snapshot, unless an intact copy is there. A copy that was changed is replaced.

        Returns:
            A lease: a file that keeps `sweep` from removing the snapshot, until the caller removes the file.
        """
        folder = self.path / snapshot.digest
        with self.state_folder.writing():
            lease = self.state_folder.live / f"{snapshot.digest}.{secrets.token_hex(4)}.lease"
            with self.state_folder.exclusively("store"):
                lease.touch()
            if is_intact(folder):
                _write_native(snapshot, folder)
            else:
                place_snapshot(snapshot, folder, self.state_folder)
        return lease

    def sweep(self, needed: Callable[[], Collection[str]], among: Collection[str] | None = None) -> list[str]:
        """Remove the snapshots that are neither `needed` nor leased by a live process, and return their digests.

        With `among`, only those digests may go. Without it, environments that nothing uses go too.
        """
        if not self.path.exists():
            return []
        trash = self.state_folder.live / f"trash-{secrets.token_hex(4)}"
        with self.state_folder.exclusively("store"), self.state_folder.writing():
            leases = (
                lease
                for lease in self.state_folder.path.glob("live/*/*.lease")
                if self.state_folder.is_alive(lease.parent.name)
            )
            # Leases first: a process records a run, or writes the lock, before it gives up its lease.
            keep = {lease.name.partition(".")[0] for lease in leases} | set(needed())
            dropped = [
                entry
                for entry in self.path.iterdir()
                if entry.name not in keep and (among is None or entry.name in among)
            ]
            idle = unused_environments(self.state_folder, keep) if among is None else []
            trash.mkdir()
            for entry in (*dropped, *idle):
                entry.rename(trash / entry.name)
        shutil.rmtree(trash, ignore_errors=True)
        return sorted(entry.name for entry in dropped)


def is_intact(folder: Path) -> bool:
    """Return whether the files in a snapshot's folder still have the digest that names it."""
    try:
        return take_snapshot(folder).digest == folder.name
    except CheckError:
        return False


def _write_native(snapshot: Snapshot, folder: Path) -> None:
    """Write the shared libraries that are missing or differ. A process may have one mapped, so it is replaced whole."""
    for name, content in snapshot.native.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".draft-{secrets.token_hex(4)}")
            draft.write_bytes(content)
            draft.chmod(0o755)
            draft.replace(path)


def place_snapshot(snapshot: Snapshot, folder: Path, state_folder: StateFolder) -> None:
    """Write a snapshot to `folder`, whole or not at all. What a killed process leaves, the next one removes."""
    scratch = state_folder.live if folder.is_relative_to(state_folder.path) else folder.parent
    draft = scratch / f".draft-{secrets.token_hex(4)}"
    try:
        _write(snapshot, draft)
        folder.parent.mkdir(exist_ok=True)
        with state_folder.exclusively("store"):
            if not is_intact(folder):
                with suppress(FileNotFoundError):
                    folder.rename(draft.with_suffix(".spoilt"))
                draft.rename(folder)
    finally:  # On a full disk too, where each try would take more of it.
        for leftover in (draft, draft.with_suffix(".spoilt")):
            shutil.rmtree(leftover, ignore_errors=True)


def _write(snapshot: Snapshot, draft: Path) -> None:
    draft.mkdir(parents=True)
    root = str(draft)
    for folder in sorted(folders_of(snapshot.contents)):
        with suppress(FileExistsError):  # On a disk that ignores letter case.
            os.mkdir(f"{root}/{folder}")
    for name, content in snapshot.contents.items():
        path = f"{root}/{name}"
        with open(path, "wb") as file:
            file.write(content)
        if name in snapshot.executables:
            os.chmod(path, 0o755)
    _write_native(snapshot, draft)
