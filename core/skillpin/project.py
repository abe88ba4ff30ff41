"""A project: the front door to its packs, flows and runs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from skillpin import checking
from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors, in_order
from skillpin.flows.flow import Flow
from skillpin.home import Home
from skillpin.packs.lock import read_lock
from skillpin.packs.pack import Skill
from skillpin.packs.store import Store
from skillpin.plugins import Plugins
from skillpin.rewriting import recover
from skillpin.runs.records import Run
from skillpin.runs.runner import Runner
from skillpin.settings import find_root, read_settings
from skillpin.versions import diffing, locking, syncing, upgrading
from skillpin.versions.report import Report
from skillpin.workspace import StrPath, Workspace


class Project:
    """The project whose root is the folder `path`. Use it with `async with` or `with`, or call `close`.

    With `locked`, only skillpin.lock counts. `plugins` are objects that implement hooks, beside the installed plugins.
    `home` is where state is kept: by default `SKILLPIN_HOME`, or else `.skillpin` in the root.
    """

    def __init__(
        self, path: StrPath = ".", *, locked: bool = False, plugins: Iterable[object] = (), home: StrPath | None = None
    ) -> None:
        self.root = Path(path).resolve()
        if not self.root.is_dir():
            raise CheckError(Fault("missing-folder", "a project's root must be a folder", "Check the path.", str(path)))
        self._home = Home(Path(home or os.environ.get("SKILLPIN_HOME") or self.root / ".skillpin").resolve())
        recover(self._home)
        loaded = Plugins(plugins)
        settings = read_settings(self.root, loaded.sections())
        self._workspace = Workspace.open(self.root, loaded, settings, Store(self._home, self.root), locked)
        self._runner = Runner(self._home, settings.durability, loaded.observers())

    @classmethod
    def find(cls, start: StrPath = ".", **options: Any) -> Self:
        """The nearest project from `start` upwards; if there is none, `start` is the root."""
        return cls(find_root(Path(start)) or start, **options)

    def flow(self, target: StrPath, *, check: bool = True) -> Flow:
        """Read, resolve and check a flow file or a pin, which may omit its version. Raises `CheckError`.

        With `check=False` no pack is imported, and errors are left in the flow's `faults`.
        """
        flow = self._workspace.flow(target, load=check)
        if check and has_errors(flow.faults):
            raise CheckError(flow.faults)
        return flow

    async def run(self, flow: Flow | StrPath, inputs: Mapping[str, Any] | None = None) -> Run:
        """Run a flow, a flow file or a pin. A refusal raises `CheckError`, and a failed run `RunError`."""
        if not isinstance(flow, Flow):
            flow = self.flow(flow)
        elif not flow.is_checked:
            flow = self.flow(flow.path or flow.name)
        return await self._runner.run(flow, inputs or {})

    def skill(self, pin: str) -> Skill:
        """The skill that a pin names; without a version, the newest stable one. Imports no pack."""
        return self._workspace.skill(pin)

    def skills(self) -> list[Skill]:
        """Every skill at hand, by name and version. Imports no pack."""
        return self._workspace.registry.skills()

    def flows(self) -> list[Path]:
        """The project's flow files."""
        return self._workspace.flows()

    def faults(self) -> list[Fault]:
        """What is wrong with the plugins, the settings and the packs, as far as shows without importing a pack."""
        return in_order(checking.faults_at_sight(self._workspace))

    def check(self, *paths: StrPath) -> list[Fault]:
        """Every fault of these flows, packs and pins, or of the folders that hold them; by default of the project."""
        if not paths:
            return in_order(checking.check_project(self._workspace))
        return in_order(fault for path in paths for fault in checking.check_path(self._workspace, path))

    def runs(self, limit: int = 20) -> list[Run]:
        """The latest runs, newest first, without their inputs, outputs and steps."""
        return self._runner.history.runs(limit)

    def get_run(self, run_id: str) -> Run:
        """All that the journal has of a run, with each step's inputs and outputs. Raises `CheckError`."""
        return self._runner.history.run(run_id, whole=True)

    def lock(self, *, force: bool = False, vendor: bool = False) -> Report:
        """Add, prune and refresh the lock's entries. `force` accepts a breaking change under a locked version."""
        return self._relocked(locking.lock(self._workspace, force, vendor))

    def sync(self, find_links: Sequence[str] = ()) -> Report:
        """Fill the store with what the lock names."""
        return syncing.sync(self._workspace, find_links)

    def upgrade(self, pack: str | None = None, *, flow: StrPath | None = None, dry_run: bool = False) -> Report:
        """Move the pins that can move safely: those of one pack or one flow, or all."""
        return self._relocked(upgrading.upgrade(self._workspace, pack, flow, dry_run))

    def diff(self, old: StrPath, new: StrPath) -> Report:
        """Compare two pins, pack folders or wheels."""
        return diffing.diff(self._workspace, os.fspath(old), os.fspath(new))

    def gc(self) -> Report:
        """Drop the snapshots that no lock, no run that can go on and no live process needs."""
        return Report({"snapshots": self._workspace.store.sweep(self._needed)})

    def close(self) -> None:
        self._runner.close()
        for pack in self._workspace.registry.loaded():
            pack.close()
        self._home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def _needed(self) -> set[str]:
        return locking.locked_digests(self._workspace) | self._runner.history.needed_digests()

    def _relocked(self, report: Report) -> Report:
        self._workspace = self._workspace.under(read_lock(self.root), self._workspace.registry.is_strict)
        return report
