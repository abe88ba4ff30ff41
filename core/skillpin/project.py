"""A project: the front door to its packs, flows and runs."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from skillpin import resuming
from skillpin.disk.atomic_write import recover
from skillpin.disk.state_folder import StateFolder
from skillpin.engines import worker
from skillpin.engines.client import EngineRunner
from skillpin.errors import CheckError, SkillpinError
from skillpin.execution.runner import Runner
from skillpin.faults import Fault, has_errors, in_order
from skillpin.flows.flow import Flow
from skillpin.journal.retention import drop_old_runs
from skillpin.journal.topics import Topics
from skillpin.packs.discovery import is_pack
from skillpin.packs.environments import EnvironmentHost
from skillpin.packs.lock import LOCK_FILE, read_lock
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.store import Store
from skillpin.plugins import Plugins
from skillpin.queries import RunQueries
from skillpin.records import Event, Run, RunError
from skillpin.reload.reloader import Reloader
from skillpin.versions import diffing, locking, syncing, upgrading
from skillpin.versions.report import Report
from skillpin.workspace import checking
from skillpin.workspace.extensions import load_environments
from skillpin.workspace.leases import Lease, Leases
from skillpin.workspace.settings import find_root, read_settings
from skillpin.workspace.workspace import StrPath, Workspace


class Project(RunQueries):
    """The project whose root is the folder `path`. Use it with `async with` or `with`, or call `close`.

    With `watch`, edits and installs go live while it is open. With `locked`, only skillpin.lock counts. `packs` are
    paths at or in further working packs, each then the only one of its name. `in_place` is for tests: working packs run
    from their own files and under their own names, where debuggers, coverage and patches expect them. `plugins` are
    objects that implement hooks, beside the installed plugins. `home` is where state is kept: by default
    `SKILLPIN_HOME`, or else `.skillpin`. Secrets are masked in what skills and skillpin log; with `mask_all_logs`, in
    every log record of the process, until it ends.
    """

    def __init__(
        self,
        path: StrPath = ".",
        *,
        watch: bool = False,
        locked: bool = False,
        packs: Iterable[StrPath] = (),
        in_place: bool = False,
        plugins: Iterable[object] = (),
        home: StrPath | None = None,
        mask_all_logs: bool = False,
        disable_plugins: Iterable[str] = (),
    ) -> None:
        self.root = Path(path).resolve()
        if not self.root.is_dir():
            raise CheckError(Fault("missing-folder", "a project's root must be a folder", "Check the path.", str(path)))
        self._home = StateFolder(Path(home or os.environ.get("SKILLPIN_HOME") or self.root / ".skillpin").resolve())
        recover(self._home)
        self.plugins = loaded = Plugins(plugins, disable=disable_plugins)
        settings = read_settings(self.root, loaded.sections())
        refusals: list[Fault] = []  # Runs that are meant for an engine must not stay here instead.
        engines = loaded.call("skillpin_engine", refusals, root=self.root, settings=settings.data)
        if len(engines) > 1:
            names = " and ".join(type(engine).__module__ for engine in engines)
            hint = "Keep one under `engine` in skillpin.yaml."
            refusals.append(Fault("duplicate-engine", f"{names} both offer an engine for this project", hint))
        if refusals:
            raise CheckError(refusals)
        parts = self._home, settings.durability, loaded.observers()
        self._runner = EngineRunner(*parts, engines[0]) if engines else Runner(*parts)
        self._runner.secrets.masks_all_logs = mask_all_logs
        self.topics = Topics(self._runner.journal)
        store = Store(self._home, partial(load_environments, loaded, EnvironmentHost(self.root, self._home)))
        workspace = Workspace.open(self.root, loaded, settings, store, self.topics, locked)
        workspace.registry.reader.in_place = in_place
        if folders := [folder for each in packs for folder in checking.contents_of(each)[0]]:
            workspace = workspace.choosing(folders)
        self._leases = Leases(workspace)
        self._lent: set[str] = set()  # The snapshots of an engine's runs, which this journal may know nothing of.
        self._configure()
        self._reloader = Reloader(self._leases, self._after_reload, self._tidy) if watch else None
        self.plugins.call("skillpin_project_opened", project=self)

    @classmethod
    def find(cls, start: StrPath = ".", **options: Any) -> Self:
        """The nearest project from `start` upwards; if there is none, `start` is the root."""
        return cls(find_root(Path(start)) or start, **options)

    def flow(self, target: StrPath, *, check: bool = True) -> Flow:
        """Read, resolve and check a flow file or a pin, which may omit its version. Raises `CheckError`.

        With `check=False` no pack is imported, and errors are left in the flow's `faults`.
        """
        with self._leased() as lease:
            return self._checked(lease, target) if check else lease.workspace.flow(target, load=False)

    async def run(
        self,
        flow: Flow | StrPath,
        inputs: Mapping[str, Any] | None = None,
        *,
        id: str | None = None,
        caller: dict[str, Any] | None = None,
        detach: bool = False,
        only_new: bool = False,
    ) -> Run:
        """Run a flow, a flow file or a pin. A refusal raises `CheckError`, and a failed run `RunError`.

        A paused run is returned. An `id` that is known continues or returns that run, if the inputs are the same.
        With `only_new` it is refused, as `id-taken` or `run-busy`.
        `caller` is JSON about who asked, which is kept with the run. With `detach`, an engine's run is not waited for.
        """
        await self.settled(flow)
        if id := None if id is None else str(id):
            await self._runner.refresh(id)
        with self._leased() as lease:
            if id and (stored := self._runner.history.stored(id)):
                if only_new:
                    raise CheckError(Fault("id-taken", f"there is already a run {id}", "Give another id."))
                flow = flow if isinstance(flow, Flow) else lease.workspace.flow(flow, load=False)
                return _raising(await resuming.rerun(lease.workspace, self._runner, stored, flow, inputs or {}, detach))
            return _raising(await self._runner.start(self._checked(lease, flow), inputs or {}, id, caller, detach))

    async def resume(self, run_id: str, *, latest: bool = False) -> Run:
        """Go on with a paused, interrupted or failed run: on its original code or, with `latest`, on today's."""
        with self._leased() as lease:
            return _raising(await resuming.resume(lease.workspace, self._runner, run_id, latest))

    async def answer(self, run_id: str, value: Any, *, question: str | None = None, by: str | None = None) -> Run:
        """Answer a question, which needs naming only if several are open, and go on with the run."""
        with self._leased() as lease:
            return _raising(await resuming.answer(lease.workspace, self._runner, run_id, value, question, by))

    async def cancel(self, run_id: str) -> Run:
        """End a run for good, whichever process has it. Its `always` steps run."""
        with self._leased() as lease:
            return await resuming.cancel(lease.workspace, self._runner, run_id)

    async def trial(
        self,
        flow: Flow | StrPath,
        inputs: Mapping[str, Any] | None = None,
        *,
        mock: Mapping[str, Any] | None = None,
        answers: Any = None,
    ) -> Run:
        """As `run`, for tests: nothing is recorded and a failed run is returned. The options are as in an example."""
        await self.settled(flow)
        with self._leased() as lease:
            return await self._runner.trial(self._checked(lease, flow), inputs or {}, mock or {}, answers)

    async def attempt(self, request: dict[str, Any], report: worker.Report) -> dict[str, Any]:
        """For an engine's worker: make the attempt that a `Conductor` asks for, and give the reply.

        `await report(message)` must durably reach that conductor's `hear`.
        """
        self._lent.update(request["snapshots"])
        with self._leased() as lease:
            return await worker.attempt(lease, self._runner, request, report)

    async def settled(self, flow: Flow | StrPath | None = None) -> int:
        """Wait for a reload under way, unless it cannot touch `flow`. Gives a number that each reload raises."""
        if self._reloader and self._reloader.is_busy:
            skills = []
            with suppress(CheckError):
                skills = (flow if isinstance(flow, Flow) else self.flow(flow, check=False)).skills if flow else []
            await self._reloader.caught_up({skill.pack.name for skill in skills})
        return self._leases.swaps

    @contextmanager
    def following(self, callback: Callable[[Event], object]) -> Iterator[None]:
        """Tell `callback` at once of the runs that are started or continued in this block, from any thread.

        Unlike an observer it holds the run up, so it must be quick and must not raise.
        """
        before = self._runner.observers.follower.set(callback)
        try:
            yield
        finally:
            self._runner.observers.follower.reset(before)

    @property
    def settings(self) -> Mapping[str, Any]:
        """The content of skillpin.yaml, with the environment's values filled in."""
        return self._workspace.settings.data

    def mask(self, value: Any) -> Any:
        """JSON data, with the secrets that the project knows of masked."""
        return self._runner.secrets.mask(value)

    def skill(self, pin: str) -> Skill:
        """The skill that a pin names; without a version, the newest stable one. Imports no pack."""
        return self._workspace.skill(pin)

    def skills(self) -> list[Skill]:
        """Every skill at hand, by name and version. Imports no pack."""
        return self._workspace.registry.skills()

    def packs(self) -> list[Pack]:
        """The working and the released packs. Imports none."""
        return self._workspace.registry.packs()

    def flows(self, *paths: StrPath) -> list[Path]:
        """The project's flow files, or those at or below these paths."""
        if not paths:
            return self._workspace.flows()
        return [
            Path(os.path.abspath(each))
            for path in paths
            for each in checking.contents_of(path)[1]
            if os.path.isfile(each)
        ]

    def folder_for(self, what: Literal["packs", "flows"]) -> Path:
        """Where a new pack, or a new flow, goes."""
        folders = [path for path in getattr(self._workspace.settings, what) if not path.is_file() and not is_pack(path)]
        return folders[0] if folders else self.root / ("skill_packs" if what == "packs" else "flows")

    def faults(self) -> list[Fault]:
        """What is wrong with the plugins, the settings and the packs, as far as shows without importing a pack.

        In a watching project, also the faults of the edits that have not gone live.
        """
        return in_order([*self._held(), *checking.faults_at_sight(self._workspace)])

    def check(self, *paths: StrPath) -> list[Fault]:
        """Every fault of these flows, packs and pins, or of the folders that hold them; by default of the project."""
        with self._leased() as lease:
            found = [fault for path in paths for fault in checking.check_path(lease.workspace, path)]
            found += [] if paths else [*self._held(), *checking.check_project(lease.workspace)]
            return in_order(self._runner.secrets.mask_faults(found))

    def schema(self, file: Literal["flow", "skill", "pack", "project"]) -> dict[str, Any]:
        """The JSON Schema of that sort of file, with what plugins add to it."""
        shape = self._workspace.file_schema(file)
        return {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"skillpin {file}", **shape}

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

    def gc(self, archive: StrPath | None = None) -> Report:
        """Drop the finished runs past `retention`, first adding them to `archive`, and the snapshots that nothing
        needs.
        """
        retention, faults = self._workspace.settings.retention, []
        if retention is None and archive:
            hint = "Set `retention`, such as 7d, in skillpin.yaml."
            faults.append(Fault("no-retention", "all runs are kept, so none is archived", hint, severity="warning"))
        runs = 0
        if retention is not None:
            runs = drop_old_runs(self._runner.journal, retention, Path(archive) if archive else None, faults)
        return Report({"runs": runs, "snapshots": self._workspace.store.sweep(self._needed)}, faults)

    def close(self) -> None:
        self.plugins.call("skillpin_project_closing", project=self)
        if self._reloader:
            self._reloader.close()
            with suppress(SkillpinError):
                self._tidy()
        self._runner.close()
        self._leases.close()
        self._home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    @property
    def _workspace(self) -> Workspace:
        return self._leases.current

    @contextmanager
    def _leased(self) -> Iterator[Lease]:
        lease = self._leases.take()
        try:
            yield lease
        finally:
            self._leases.give_back(lease)

    def _checked(self, lease: Lease, flow: Flow | StrPath) -> Flow:
        """The flow as it is in this workspace. Only a watching project knows that a file is still as it was."""
        if isinstance(flow, Flow) and flow.is_checked and flow.registry is lease.workspace.registry:
            return flow
        target = (flow.path or flow.target) if isinstance(flow, Flow) else flow
        if planned := lease.flows.get(target):
            return planned
        planned = lease.workspace.flow(target)
        if self._reloader and planned.path:
            self._reloader.track(planned.path, planned.plan.definition.node.document.text)
        if has_errors(planned.faults):
            raise CheckError(planned.faults)
        planned.prepare()
        if self._reloader or isinstance(flow, Flow):
            lease.flows[target] = planned
        return planned

    def _held(self) -> list[Fault]:
        return self._reloader.faults() if self._reloader else []

    def _configure(self) -> None:
        settings = self._workspace.settings
        self._runner.journal.configure(settings.durability, settings.data.get("record") == "summary")
        self._runner.secrets.add(os.environ.get("SKILLPIN_TOKEN", ""))
        for value in settings.secrets:
            self._runner.secrets.add(value, is_barred=False)
            self._runner.secrets.watch_logging()

    def _after_reload(self, event: Event) -> None:
        self._configure()
        if self._runner.observers.are_watching:
            self._runner.observers.tell(event)

    def _tidy(self) -> None:
        """Drop the snapshots of edits that have been superseded."""
        dropped, self._leases.dropped = self._leases.dropped, set()
        if dropped:
            self._workspace.store.sweep(self._needed, among=dropped)

    def _needed(self) -> set[str]:
        return locking.locked_digests(self._workspace) | self._runner.history.needed_digests() | self._lent

    def _relocked(self, report: Report) -> Report:
        if self._reloader:
            self._reloader.notice(self.root / LOCK_FILE)
        else:
            self._leases.swap(self._workspace.under(read_lock(self.root), self._workspace.registry.is_strict))
        return report


def _raising(run: Run) -> Run:
    if run.status in ("failed", "cancelled"):
        raise RunError(run)
    return run
