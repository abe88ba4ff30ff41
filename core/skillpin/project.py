"""A project: the front door to its packs, flows and runs."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices, has_errors, in_order
from skillpin.flows.flow import Flow
from skillpin.flows.planner import Planner
from skillpin.home import Home
from skillpin.packs.discovery import folder_pack, installed_pack, is_pack, pack_folders
from skillpin.packs.pack import Kind, Skill
from skillpin.packs.reader import PackReader
from skillpin.packs.registry import Found, Registry
from skillpin.packs.source import PackSource
from skillpin.packs.store import Store
from skillpin.pins import Pin
from skillpin.plugins import Plugins
from skillpin.reading.loader import read_yaml
from skillpin.runs.records import Run
from skillpin.runs.runner import Runner
from skillpin.settings import SETTINGS_FILES, find_root, read_settings

StrPath = str | os.PathLike[str]


class Project:
    """The project whose root is the folder `path`. Use it with `async with` or `with`, or call `close`.

    `plugins` are objects that implement hooks, beside the installed plugins. `home` is where state is kept: by
    default `SKILLPIN_HOME`, or else `.skillpin` in the root.
    """

    def __init__(self, path: StrPath = ".", *, plugins: Iterable[object] = (), home: StrPath | None = None) -> None:
        self.root = Path(path).resolve()
        if not self.root.is_dir():
            raise CheckError(Fault("missing-folder", "a project's root must be a folder", "Check the path.", str(path)))
        self._home = Home(Path(home or os.environ.get("SKILLPIN_HOME") or self.root / ".skillpin").resolve())
        self._plugins = Plugins(plugins)
        sections = {key: rule for each in self._plugins.call("skillpin_sections") for key, rule in each.items()}
        self._settings = read_settings(self.root, sections)
        self._reader = PackReader(Store(self._home), self._kinds())
        self._runner = Runner(self._home, self._settings.durability, self._plugins.observers())

    @classmethod
    def find(cls, start: StrPath = ".", **options: Any) -> Self:
        """The nearest project from `start` upwards; if there is none, `start` is the root."""
        return cls(find_root(Path(start)) or start, **options)

    def flow(self, target: StrPath, *, check: bool = True) -> Flow:
        """Read, resolve and check a flow file or a pin, which may omit its version. Raises `CheckError`.

        With `check=False` no pack is imported, and errors are left in the flow's `faults`. Such a flow cannot run.
        """
        planner = Planner(self._registry, load=check)
        path = self._flow_file(target)
        if path:
            plan = planner.plan_flow(read_yaml(path, planner.faults))
        else:
            plan = planner.plan_skill(self.skill(os.fspath(target)))
        flow = Flow(plan, path, planner.faults, is_checked=check)
        if check and not has_errors(flow.faults):
            answers = self._plugins.call("skillpin_check", flow.faults, flow=flow)
            flow.faults += [fault for answer in answers for fault in answer]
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
        planner, parsed = Planner(self._registry), Pin.parse(pin)
        skill = planner.resolve(str(self._registry.newest(parsed)) if parsed else pin, Fault)
        if not skill:
            raise CheckError(planner.faults)
        return skill

    def skills(self) -> list[Skill]:
        """Every skill at hand, by name and version. Imports no pack."""
        return self._registry.skills()

    def flows(self) -> list[Path]:
        """The project's flow files."""
        return [file for path in self._settings.flows for file in _flow_files(path)]

    def faults(self) -> list[Fault]:
        """What is wrong with the plugins, the settings and the packs, as far as shows without importing a pack."""
        packs = self._registry.packs()
        return in_order(
            [
                *self._plugins.faults,
                *self._settings.faults,
                *(fault for name in self._registry.found for fault in self._registry.clashes(name)),
                *(fault for pack in packs for fault in pack.faults),
                *(fault for skill in self.skills() for fault in skill.faults),
            ]
        )

    def check(self, *paths: StrPath) -> list[Fault]:
        """Every fault of these flows, packs and pins, or of the folders that hold them; by default of the project."""
        if not paths:
            return in_order([*self.faults(), *self._check_packs(self._registry), *self._check_flows(self.flows())])
        return in_order(fault for path in paths for fault in self._check_path(Path(path)))

    def runs(self, limit: int = 20) -> list[Run]:
        """The latest runs, newest first, without their inputs, outputs and steps."""
        return self._runner.history.runs(limit)

    def get_run(self, run_id: str) -> Run:
        """All that the journal has of a run, with each step's inputs and outputs. Raises `CheckError`."""
        return self._runner.history.run(run_id, whole=True)

    def close(self) -> None:
        self._runner.close()
        if registry := self.__dict__.pop("_registry", None):
            registry.close()
        self._home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _kinds(self) -> dict[str, Kind]:
        kinds: dict[str, Kind] = {}
        for answer in self._plugins.call("skillpin_kinds", settings=self._settings.data):
            for kind in answer:
                if kinds.setdefault(kind.key, kind) is not kind:
                    owners = " and ".join(type(each).__module__ for each in (kinds[kind.key], kind))
                    message = f'{owners} both add the kind "{kind.key}"'
                    self._plugins.faults.append(
                        Fault("duplicate-kind", message, "The second is not used. Uninstall one.")
                    )
        return kinds

    @cached_property
    def _registry(self) -> Registry:
        found: dict[str, list[Found]] = defaultdict(list)
        for point in self._plugins.entry_points:
            if point.group == "skillpin.packs":
                found[point.name].append(Found(point.name, partial(installed_pack, point), self._reader))
        added = self._plugins.call("skillpin_packs", root=self.root, settings=self._settings.data)
        for source in (
            *map(folder_pack, pack_folders(self._settings.packs)),
            *(each for answer in added for each in answer),
        ):
            found[source.name].append(Found.at(source, self._reader))
        return Registry(dict(found), self._settings.disabled)

    def _flow_file(self, target: StrPath) -> Path | None:
        """The file that `target` names, from the current folder or from the root; None if it is meant as a pin."""
        text = os.fspath(target)
        places = [Path(text), self.root / text]
        if path := next((place for place in places if place.is_file()), None):
            return Path(os.path.abspath(path))
        if isinstance(target, str) and "/" in text and not text.lower().endswith((".yaml", ".yml")):
            return None
        known = [os.path.relpath(file) for file in self.flows()]
        hint = choices("Give a pin such as pack/skill@1.2.0, or a flow file. The project has", text, known)
        raise CheckError(Fault("unknown-flow", f'there is no flow file "{text}"', hint))

    def _check_path(self, path: Path) -> Iterator[Fault]:
        whole = path.resolve()
        around = (
            next((folder for folder in (whole, *whole.parents) if is_pack(folder)), None) if path.exists() else None
        )
        if (whole == self.root and not around) or path.name in SETTINGS_FILES:
            yield from self.check()
        elif around or path.is_dir():
            folders = [around] if around else list(pack_folders([whole]))
            flows = [] if around else _flow_files(whole)
            if not folders and not flows:
                yield Fault("nothing-to-check", "this folder holds no pack and no flow", "Check the path.", str(path))
            for source in map(folder_pack, folders):
                yield from self._check_source(source)
            yield from self._check_flows(flows)
        else:
            yield from self._check_flows([path if path.exists() else str(path)])

    def _check_source(self, source: PackSource) -> list[Fault]:
        """A pack that is not the project's is checked as if it were the only one of its name."""
        known = [found for found in self._registry.found.get(source.name, ()) if found.source.folder == source.folder]
        found = known[0] if known else Found.at(source, self._reader)
        registry = Registry({**self._registry.found, source.name: [found]}, self._registry.disabled)
        try:
            return self._check_packs(registry, source.name)
        finally:
            if not known:
                found.pack.close()

    def _check_packs(self, registry: Registry, name: str | None = None) -> list[Fault]:
        planner = Planner(registry)
        for pack in registry.packs(name):
            planner.faults += pack.faults
            for skill in pack.skills.values():
                if not registry.is_disabled(skill.pin):
                    planner.bind(skill)
            planner.faults += [fault for kind in pack.kinds_in_use() for fault in kind.check(pack)]
        return planner.faults

    def _check_flows(self, targets: Iterable[StrPath]) -> Iterator[Fault]:
        for target in targets:
            try:
                yield from self.flow(target).faults
            except CheckError as error:
                yield from error.faults


def _flow_files(path: Path) -> list[Path]:
    """The flow files at or below `path`. Hidden files, packs and skillpin.yaml are none."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    children = [] if is_pack(path) else sorted(path.iterdir())
    visible = (
        child for child in children if not child.name.startswith((".", "#")) and child.name not in SETTINGS_FILES
    )
    return [
        file
        for child in visible
        if child.is_dir() or child.suffix.lower() in (".yaml", ".yml")
        for file in _flow_files(child)
    ]
