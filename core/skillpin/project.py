"""`Project`: the entry point to a folder's packs, flows and runs."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from skillpin.backends import find_engine, find_journal, open_file_store
from skillpin.checked_flows import CheckedFlows
from skillpin.disk.atomic_write import recover
from skillpin.disk.state_folder import StateFolder
from skillpin.engine_work import EngineWork
from skillpin.errors import CheckError, SkillError, SkillpinError
from skillpin.execution.causes import collecting_causes
from skillpin.execution.example_files import ExampleFiles
from skillpin.execution.runner import Runner
from skillpin.execution.trials import Mocks
from skillpin.faults import Fault, in_order
from skillpin.file_store.files import Files
from skillpin.flows.flow import Flow
from skillpin.journal.memory import InMemoryJournal
from skillpin.journal.topics import Topics
from skillpin.journal.waiting import retry
from skillpin.packs.discovery import is_pack
from skillpin.packs.effects import Effects
from skillpin.packs.environments import EnvironmentHost
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.store import Store
from skillpin.plugins import Plugins
from skillpin.records import Event, Run
from skillpin.recovery import Recovery
from skillpin.rerunning import Reruns
from skillpin.starting import Starter
from skillpin.tools import Tool
from skillpin.workspace import checking
from skillpin.workspace.extensions import load_environments
from skillpin.workspace.leases import Lease, Leases
from skillpin.workspace.providing import read_provisions, require_lent_packs
from skillpin.workspace.settings import Settings, find_root, read_settings
from skillpin.workspace.workspace import StrPath, Workspace

if TYPE_CHECKING:
    from skillpin.engines.client import EngineClient
    from skillpin.reload.reloader import Reloader
    from skillpin.resuming import Resumer


class Project(Reruns, EngineWork):
    """The project whose root is the folder `path`. Use it with `async with` or `with`, or call `close`.

    Args:
        path: The project's root.
        watch: Let edits and installs go live while the project is open.
        locked: Use only what skillpin.lock names.
        packs: Paths at or in further working packs. Each is then the only pack of its name.
        in_place: For tests. Working packs run from their own files and under their own names, where debuggers,
            coverage and patches expect them.
        plugins: Objects that implement hooks, beside the installed plugins.
        home: The state folder. By default it is `SKILLPIN_HOME`, or else `.skillpin` in the root.
        mask_all_logs: Mask secrets in every log record of the process, until it ends. By default they are masked only
            in what skills and skillpin log.
        disable_plugins: The names of installed plugins that are not to be loaded.
        config: The values that packs need, by pack. Each outranks the same one under `config:` in skillpin.yaml.
        resources: Objects that stand in for the resources of packs, by names such as `billing/database`. They are
            never closed.

    Attributes:
        root: The project's root, as an absolute path.
        home: Its state folder, as an absolute path. It may not exist yet.
        plugins: The loaded plugins.
        engine: The engine that a plugin has given it, or None if its runs stay in this process.
        files: Its file store.
        topics: The logs of messages in its journal.
        recovery: Its interrupted runs, for a process that resumes them by itself.
        is_locked: Whether it was opened with `locked`.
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
        config: Mapping[str, Any] | None = None,
        resources: Mapping[str, object] | None = None,
    ) -> None:
        self.root = Path(path).resolve()
        if not self.root.is_dir():
            raise CheckError(Fault("missing-folder", "a project's root must be a folder", "Check the path.", str(path)))
        state_path = home or os.environ.get("SKILLPIN_HOME") or self.root / ".skillpin"
        self.home = Path(state_path).resolve()
        self._state_folder = StateFolder(self.home)
        recover(self._state_folder)
        self.plugins = Plugins(plugins, disable=disable_plugins)
        settings = read_settings(self.root, self.plugins.sections())
        given_secrets: list[str] = []
        provisions = read_provisions(self.root, config or {}, resources or {}, given_secrets.append)

        self.engine = find_engine(self.plugins, self.root, settings)
        journal = find_journal(self.plugins, self.root, self._state_folder, settings)
        self._is_closed = False
        files = open_file_store(self.plugins, self.root, self._state_folder, settings, self.engine)
        self.files = Files(files)
        self._runner = Runner(journal or InMemoryJournal(), self._state_folder, self.plugins.observers(), files)
        self._runner.secrets.masks_all_logs = mask_all_logs
        self._configure_journal(settings)  # Before the kinds are loaded, which may use `topics`.
        self._client = self._connect_to_engine()
        self._starter = Starter(self._runner, self._client, has_durable_journal=journal is not None)
        self.topics = Topics(self._runner.journal.storage, self._runner.secrets)

        provisions = replace(provisions, add_secret=self._runner.secrets.add)
        environment_host = EnvironmentHost(self.root, self._state_folder)
        store = Store(self._state_folder, partial(load_environments, self.plugins, environment_host))
        workspace = Workspace.open(
            self.root, self.plugins, settings, store, self.topics, is_strict=locked, provisions=provisions
        )
        workspace.registry.reader.in_place = in_place
        pack_folders = [folder for pack in packs for folder in checking.contents_of(pack)[0]]
        if pack_folders:
            workspace = workspace.choosing(pack_folders)
        require_lent_packs(workspace.registry)
        for secret in given_secrets:
            provisions.add_secret(secret)
        self._leases = Leases(workspace)
        self.recovery = Recovery(self._runner, self._leased)
        self.is_locked = locked
        self._engine_digests: set[str] = set()  # The snapshots of an engine's runs, which this journal may not know.
        self._apply_settings()
        self._reloader = self._start_watching() if watch else None
        self.plugins.call("skillpin_project_opened", project=self)

    @classmethod
    def find(cls, start: StrPath = ".", **options: Any) -> Self:
        """Open the nearest project from `start` upwards. If there is none, `start` is the root."""
        return cls(find_root(Path(start)) or start, **options)

    # Running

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
        cache: bool = True,
    ) -> Run:
        """Run a flow, a flow file or a pin, and return the run once it has succeeded or paused.

        Args:
            flow: What to run.
            inputs: Its inputs.
            id: The run's id. One that is known continues or returns that run, if the inputs are the same.
            caller: JSON about who asked, which is kept with the run. Its `user` is a name that you have verified.
            detach: Do not wait for the run. It needs an engine.
            only_new: Refuse an `id` that is known, as `id-taken` or `run-busy`.
            cache: With False the run neither reads nor writes the cache, also when it is resumed.

        Raises:
            CheckError: The run was refused before any step.
            RunError: The run failed or was cancelled.
        """
        await self.settled(flow)
        run_id = None if id is None else str(id)
        if run_id and self._client:
            await self._client.refresh(run_id)
        with self._leased() as lease, collecting_causes() as causes:
            known = await retry(self._runner.journal.reader.stored, run_id) if run_id else None
            if not known:
                new = await self._runner.prepare(self._checked(lease, flow), inputs or {}, run_id, caller)
                if not cache:
                    new.state["cache"] = "off"
                return causes.raise_if_failed(await self._starter.start(new, detach=detach))
            if only_new:
                raise CheckError(Fault("id-taken", f"there is already a run {run_id}", "Give another id."))
            if not isinstance(flow, Flow):
                flow = lease.workspace.flow(flow, load=False)
            return causes.raise_if_failed(
                await self._resumer(lease).run_again(known, flow, inputs or {}, detach=detach)
            )

    async def resume(self, run_id: str, *, latest: bool = False) -> Run:
        """Continue a paused, interrupted or failed run: on its original code or, with `latest`, on today's."""
        if latest:
            await self._get_ready_to_resume_latest(run_id)
        with self._leased() as lease, collecting_causes() as causes:
            return causes.raise_if_failed(await self._resumer(lease).resume(run_id, latest=latest))

    async def wake(self, run_id: str) -> Run | None:
        """Continue a run that `due_runs` has listed. Return None if it is no longer due, as when another was first."""
        with self._leased() as lease, collecting_causes() as causes:
            run = await self._resumer(lease).wake(run_id)
            return causes.raise_if_failed(run) if run else None

    async def follow(self, run_id: str) -> Run:
        """Return a run on the engine once it pauses or ends, even if it fails. Meanwhile `following` gets its events.

        This changes nothing. A run that is not running on the engine is returned at once.
        """
        with self._leased() as lease:
            return await self._resumer(lease).follow(run_id)

    async def answer(
        self,
        run_id: str,
        value: Any,
        *,
        question: str | None = None,
        by: str | None = None,
        verified: bool = False,
        reason: str | None = None,
        key: str | None = None,
    ) -> Run:
        """Answer a run's question, and continue the run.

        Args:
            run_id: The run.
            value: The answer.
            question: The question's id, needed only if several are open.
            by: Who gives the answer. By default, this process's login name.
            verified: Your program has made sure that `by` is who it says. A yes to `approver: other` needs that.
            reason: Why an approval is rejected.
            key: Makes a second delivery harmless: if the run has an answer with this key, it is returned as it is.
        """
        with self._leased() as lease, collecting_causes() as causes:
            resumer = self._resumer(lease)
            run = await resumer.answer(
                run_id, value, question=question, by=by, verified=verified, reason=reason, key=key
            )
            return causes.raise_if_failed(run)

    async def cancel(self, run_id: str) -> Run:
        """End a run for good, whichever process has it. Its `always` steps run."""
        with self._leased() as lease:
            return await self._resumer(lease).cancel(run_id)

    async def trial(
        self,
        flow: Flow | StrPath,
        inputs: Mapping[str, Any] | None = None,
        *,
        mock: Mapping[str, Any] | None = None,
        answers: Any = None,
        allow_writes: bool = True,
        check: bool = False,
        folder: StrPath | None = None,
    ) -> Run:
        """Run a flow for a test: nothing is recorded. A failed run is returned or, with `check`, raised as `RunError`.

        `mock` and `answers` are as in a skill's `examples`. Without `allow_writes`, a step that may write and has no
        mock is not run, and fails as `unmocked-write`. With `folder`, the inputs and the mocks may name a file by its
        path from there, as an example does.
        """
        await self.settled(flow)
        with self._leased() as lease, collecting_causes() as causes:
            checked = self._checked(lease, flow)
            files = None if folder is None else ExampleFiles(Path(folder).absolute(), self._runner.journal.files)
            mocks = Mocks(checked, mock or {}, allow_writes=allow_writes, files=files)
            if files and checked.inputs.has_files:
                inputs = files.resolve(checked.inputs, inputs or {})
            run = await self._runner.trial(checked, inputs or {}, mocks, answers)
            return causes.raise_if_failed(run) if check else run

    def tools(self, *patterns: str) -> list[Tool]:
        """Return skills and flows as async functions, for any agent framework. Raises `CheckError`.

        The patterns are those of `serve --expose`. With none, that is everything but `std`.
        """
        faults: list[Fault] = []
        answers: list[list[Tool]] = self.plugins.call("skillpin_tools", faults, project=self, patterns=patterns)
        if faults or not answers:
            missing = Fault("missing-plugin", 'the plugin "agents" is switched off or broken', "Switch it on.")
            raise CheckError(faults or missing)
        return answers[0]

    async def settled(self, flow: Flow | StrPath | None = None) -> int:
        """Wait until a pending reload has finished.

        If `flow` is given, return at once when the reload affects none of its packs.

        Returns:
            A counter that grows with every reload. Use it to invalidate caches.
        """
        if self._reloader and self._reloader.is_busy:
            await self._reloader.caught_up(self._packs_used_by(flow))
        return self._leases.swaps

    @contextmanager
    def following(self, callback: Callable[[Event], object]) -> Iterator[None]:
        """Pass `callback` the events of the runs that are started or continued in this block.

        It is called at once, from any thread. Unlike an observer it holds the run up, so it must be quick and must
        not raise.
        """
        token = self._runner.observers.follower.set(callback)
        try:
            yield
        finally:
            self._runner.observers.follower.reset(token)

    # Looking at the project

    @property
    def settings(self) -> Mapping[str, Any]:
        """The content of skillpin.yaml, with the environment's values filled in."""
        return self._workspace.settings.data

    def mask(self, value: Any) -> Any:
        """Return JSON data with the secrets that the project knows of masked."""
        return self._runner.secrets.mask(value)

    def skill(self, pin: str) -> Skill:
        """Return the skill that a pin names. Without a version, that is the newest stable one. Imports no pack."""
        return self._workspace.skill(pin)

    def skills(self) -> list[Skill]:
        """Return every available skill, by name and version.

        This imports no pack. But reading the contract or the faults of a skill that `needs_import` does.
        """
        return self._workspace.registry.skills()

    def effects(self, skill: Skill) -> Effects:
        """Return the strongest effects that a skill can reach, at any depth. Imports no pack."""
        return self._workspace.effects(skill)

    def uses(self, user: Flow | Skill) -> list[dict[str, Any]]:
        """Return the pins that a flow or a skill names itself, as `{uses, digest, role, step}`. Imports no pack.

        The `role` is step, use, canary, fallback, check, tool or requires. `step` names the step or the `use`, if any.
        """
        return [dict(use) for use in self._workspace.uses(user)]

    def packs(self) -> list[Pack]:
        """Return the working and the released packs. Imports none."""
        return self._workspace.registry.packs()

    def flows(self, *paths: StrPath) -> list[Path]:
        """Return the project's flow files, or those at or below these paths."""
        if not paths:
            return self._workspace.flows()
        found = [file for path in paths for file in checking.flows_at(self._workspace, path)]
        return [Path(os.path.abspath(file)) for file in found if os.path.isfile(file)]

    def folder_for(self, what: Literal["packs", "flows"]) -> Path:
        """Return the folder in which a new pack, or a new flow, goes."""
        configured: Iterable[Path] = getattr(self._workspace.settings, what)
        for path in configured:
            if not path.is_file() and not is_pack(path):
                return path
        return self.root / ("skill_packs" if what == "packs" else "flows")

    def faults(self) -> list[Fault]:
        """Return what is wrong with the plugins, the settings and the packs, as far as shows without importing a pack.

        A watching project adds the faults of the edits that have not gone live.
        """
        return in_order([*self._reload_faults(), *checking.faults_without_import(self._workspace)])

    def check(self, *paths: StrPath) -> list[Fault]:
        """Return every fault of these flows, packs and pins, or of the folders that hold them; by default, of all."""
        with self._leased() as lease:
            if paths:
                faults = [fault for path in paths for fault in checking.check_path(lease.workspace, path)]
            else:
                faults = [*self._reload_faults(), *checking.check_project(lease.workspace)]
            return in_order(self._runner.secrets.mask_faults(faults))

    def schema(self, file: Literal["flow", "skill", "pack", "project"]) -> dict[str, Any]:
        """Return the JSON Schema of that sort of file, with what plugins add to it."""
        schema = self._workspace.file_schema(file)
        return {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"skillpin {file}", **schema}

    # Closing

    def close(self) -> None:
        """Stop watching, deliver the last events, and release the packs and the journal. This may block."""
        if not self._is_closed:
            self._is_closed = True
            self.plugins.call("skillpin_project_closing", project=self)
        if self._reloader:
            self._reloader.close()
            with suppress(SkillpinError):
                self._sweep_superseded()
        self._runner.close()
        self._leases.close()
        self._runner.secrets.close()  # Only now, since a resource may log as it closes.
        self._state_folder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Close the project in a thread, so that the event loop goes on. A cancel does not stop the closing."""
        if GeneratorExit in exception:  # The coroutine is being destroyed, and can await nothing.
            self.close()
        else:
            await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self.close))

    def _connect_to_engine(self) -> EngineClient | None:
        if not self.engine:
            return None
        from skillpin.engines.client import EngineClient

        return EngineClient(self.engine, self._runner)

    def _start_watching(self) -> Reloader:
        from skillpin.reload.reloader import Reloader

        return Reloader(self._leases, self._after_reload, self._sweep_superseded)

    def _checked(self, lease: Lease, flow: Flow | StrPath) -> Flow:
        return CheckedFlows(lease, self._reloader).get(flow)

    async def _run_use(self, pin: str, options: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
        """Make one call of a `use` that was given this project, as a run. Return its outputs."""
        await self.settled(pin)
        with self._leased() as lease:
            flow = CheckedFlows(lease, self._reloader).of_use(pin, options)
        run = await self.run(flow, inputs)
        if run.outputs is None:
            message = f"{pin} waits for an answer, in run {run.id}. `Project.answer` gives it and returns the run"
            if not run.questions:
                message = f"{pin} sleeps until {run.wakes_at}, in run {run.id}. The worker wakes it"
            raise SkillError(message, "paused", {"run_id": run.id}, retry=False)
        return run.outputs

    def _resumer(self, lease: Lease) -> Resumer:
        from skillpin.resuming import Resumer

        return Resumer(lease.workspace, self._runner, self._client)

    def _packs_used_by(self, flow: Flow | StrPath | None) -> set[str]:
        """Return the names of a flow's packs. Return none, which stands for all, if they cannot be told."""
        if not flow:
            return set()
        try:
            read = flow if isinstance(flow, Flow) else self.flow(flow, check=False)
        except CheckError:
            return set()
        return {skill.pack.name for skill in read.skills}

    def _reload_faults(self) -> list[Fault]:
        return self._reloader.faults() if self._reloader else []

    def _configure_journal(self, settings: Settings) -> None:
        self._runner.journal.configure(settings.durability, summarises=settings.data.get("record") == "summary")

    def _apply_settings(self) -> None:
        settings = self._workspace.settings
        self._configure_journal(settings)
        self._runner.secrets.add(os.environ.get("SKILLPIN_TOKEN", ""))
        for value in settings.credentials:
            self._runner.secrets.add(value)
        for value in settings.secrets:
            self._runner.secrets.add(value, is_barred=False)
            self._runner.secrets.watch_logging()

    def _after_reload(self, event: Event) -> None:
        self._apply_settings()
        if self._runner.observers.are_watching:
            self._runner.observers.emit(event)
