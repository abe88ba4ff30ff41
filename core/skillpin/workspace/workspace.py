"""A project at one moment: its settings, its plugins and the packs that are available."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any, Literal

from skillpin.errors import CheckError
from skillpin.faults import Fault, Severity, choices, has_errors
from skillpin.flows.compiler import Compiler
from skillpin.flows.flow import Flow
from skillpin.flows.uses import PinUse, uses_of_skill, uses_of_steps
from skillpin.journal.topics import Topics
from skillpin.packs.discovery import folder_pack, installed_pack, is_pack, pack_folders
from skillpin.packs.effects import Effects
from skillpin.packs.flow_files import FlowFiles, is_python, is_python_flow, read_flow_files
from skillpin.packs.installed import installed
from skillpin.packs.lock import Lock, read_lock
from skillpin.packs.pack import Skill
from skillpin.packs.provided import Provisions
from skillpin.packs.reader import PackReader
from skillpin.packs.registry import LazyPack, Registry
from skillpin.packs.source import PackSource
from skillpin.packs.store import Store
from skillpin.pins import Pin
from skillpin.plugins import Plugins
from skillpin.workspace.extensions import load_extensions, load_kinds
from skillpin.workspace.python_flows import function_of, root_of
from skillpin.workspace.settings import SETTINGS_FILES, Settings
from skillpin.workspace.targets import function_target, refuse_misnamed, skill_in_file, skills_called
from skillpin.yaml import file_schemas
from skillpin.yaml.loader import parse_yaml, read_yaml

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Workspace:
    """A project at one moment. It is an immutable value: a reload makes a new one.

    Attributes:
        points: The entry points that were installed at that moment.
        locations: Where editable packages are, if that has changed since this process started.
        contents: What stands in for flow files: in a watching project, their last good content.
        helpers: Likewise for each Python flow, the files that it imports.
        chosen: Pack folders and one-file packs that are each the only pack of their name.
    """

    root: Path
    plugins: Plugins
    settings: Settings
    registry: Registry
    points: list[EntryPoint]
    topics: Topics
    locations: Mapping[str, list[str]] = field(default_factory=dict)
    contents: Mapping[Path, bytes] = field(default_factory=dict)
    helpers: Mapping[Path, Mapping[Path, bytes]] = field(default_factory=dict)
    chosen: tuple[Path, ...] = ()

    @classmethod
    def open(
        cls,
        root: Path,
        plugins: Plugins,
        settings: Settings,
        store: Store,
        topics: Topics,
        *,
        is_strict: bool,
        provisions: Provisions,
    ) -> "Workspace":
        """Return the first workspace of a project. With `is_strict`, only the lock counts."""
        reader = _new_reader(root, plugins, settings, store, topics)
        reader.provisions = replace(provisions, settings=settings.node)
        registry = Registry(
            {},
            reader,
            read_lock(root),
            disabled=settings.disabled,
            is_strict=is_strict,
            declared_effects=settings.effects,
            library_policy=settings.library_policy,
            root=root,
        )
        return cls(root, plugins, settings, registry, points=plugins.entry_points, topics=topics).choosing(())

    def choosing(self, folders: Iterable[Path]) -> "Workspace":
        """Return this workspace with its packs discovered anew, and each of these the only one of its name."""
        new = replace(self, chosen=tuple(dict.fromkeys(folders)))
        return replace(new, registry=replace(self.registry, found=discover(new)))

    def with_settings(self, settings: Settings) -> "Workspace":
        """Return this workspace with other settings. Its packs must then be discovered anew.

        If a plugin's section has changed, the plugins are asked for their kinds again.
        """
        reader = self.registry.reader
        if any(settings.data.get(key) != self.settings.data.get(key) for key in self.plugins.sections()):
            reader = _new_reader(self.root, self.plugins, settings, self.store, self.topics)
            reader.in_place = self.registry.reader.in_place
        reader = reader.providing(replace(self.registry.reader.provisions, settings=settings.node))
        registry = replace(
            self.registry,
            reader=reader,
            disabled=settings.disabled,
            declared_effects=settings.effects,
            library_policy=settings.library_policy,
        )
        return replace(self, settings=settings, registry=registry)

    @property
    def store(self) -> Store:
        """The store of snapshots."""
        return self.registry.reader.store

    def under(self, lock: Lock, is_strict: bool = False) -> "Workspace":
        """Return this workspace with another lock."""
        return replace(self, registry=replace(self.registry, lock=lock, is_strict=is_strict))

    def file_schema(self, file: Literal["flow", "skill", "pack", "project"]) -> dict[str, Any]:
        """Return the JSON Schema of that sort of file, with what plugins add to it."""
        if file == "project":
            return file_schemas.project(self.plugins.sections())
        reader = self.registry.reader
        schemas = {"flow": reader.extensions.flow_schema, "skill": reader.skill_schema, "pack": reader.pack_schema}
        return schemas[file].schema

    def compiler(self, *, load: bool = True) -> Compiler:
        """Return a new compiler for flows on this workspace's packs. With `load=False` it imports no pack."""
        return Compiler(self.registry, load=load, extensions=self.registry.reader.extensions)

    def flow(
        self,
        target: StrPath,
        *,
        load: bool = True,
        content: bytes | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Flow:
        """Compile a flow file or a pin. `content` stands in for the file's own, and `options` are those of a `use`.

        Faults are left in the flow's `faults`. `CheckError` is raised only if there is nothing to compile.
        """
        compiler, installed_before = self.compiler(load=load), installed()
        named = target
        if content is None and (function := function_target(target, self.root)):
            named = str(skill_in_file(self.registry, *function).pin)
        elif content is None:
            refuse_misnamed(target)
        path = Path(target) if content is not None else self.flow_file(named)
        if path and content is None:
            content = self.contents.get(path)
        if path and is_python(path):
            files = self.flow_files(path, {} if content is None else {path: content})
            return self.python_flow(files, load=load, target=target)
        if not path:
            skill = self.skill(os.fspath(named), compiler)
            plan = compiler.plan_use(skill, options) if options else compiler.plan_skill(skill)
        elif content is None:
            plan = compiler.plan_flow(read_yaml(path, compiler.faults))
        else:
            plan = compiler.plan_flow(parse_yaml(content, path, compiler.faults))

        flow = Flow(
            plan, os.fspath(target), path, compiler, is_checked=load, installed=installed_before, use_options=options
        )
        return self._checked_by_plugins(flow)

    def python_flow(self, files: FlowFiles, *, load: bool = True, target: StrPath | None = None) -> Flow:
        """Compile the Python flow that has these files. Its own module is imported even without `load`."""
        compiler, installed_before = self.compiler(load=load), installed()
        plan = compiler.plan_function(function_of(files, self.registry))
        name = os.fspath(target or files.path)
        flow = Flow(plan, name, files.path, compiler, is_checked=load, installed=installed_before, files=files)
        return self._checked_by_plugins(flow)

    def edited_flow(self, path: Path, edits: Mapping[Path, bytes], *, load: bool = True) -> Flow:
        """Compile a flow file as it is once these files, its own or its helpers, have this content."""
        if is_python(path):
            return self.python_flow(self.flow_files(path, edits), load=load)
        return self.flow(path, load=load, content=edits.get(path))

    def flow_files(self, path: Path, edits: Mapping[Path, bytes]) -> FlowFiles:
        """Read the files of a Python flow. `edits` stand in for some. Raises `CheckError`."""
        own = {path: self.contents[path]} if path in self.contents else {}
        return read_flow_files(path, root_of(path, self.settings.flows), {**own, **self.helpers.get(path, {}), **edits})

    def _checked_by_plugins(self, flow: Flow) -> Flow:
        if flow.is_checked and not has_errors(flow.faults):
            for faults in self.plugins.call("skillpin_check", flow.faults, flow=flow):
                flow.faults += faults
        return flow

    def skill(self, pin: str, compiler: Compiler | None = None) -> Skill:
        """Return the skill that a pin names; without a version, the newest stable one. May raise `CheckError`."""
        compiler = compiler or self.compiler()
        if parsed := Pin.parse(pin):
            pin = str(self.registry.newest(parsed))
        skill = compiler.resolve(pin, Fault)
        if not skill:
            raise CheckError(compiler.faults)
        return skill

    def effects(self, skill: Skill) -> Effects:
        """Return the strongest effects that a skill can reach. What cannot be resolved counts as undeclared."""
        compiler = self.compiler(load=False)
        try:
            plan = compiler.plan_skill(skill)
            return Flow(plan, str(skill.pin), None, compiler, is_checked=False, installed=installed()).effects
        except CheckError:
            return "undeclared"

    def uses(self, user: Flow | Skill) -> list[PinUse]:
        """Return the pins that a flow or a skill names itself. What cannot be resolved is left out."""
        if isinstance(user, Skill):
            try:
                return list(uses_of_skill(self.compiler(load=False).bind(user)))
            except CheckError:
                return []
        plan = user.full_plan
        if plan.sole:
            return list(uses_of_skill(plan.steps[plan.sole].call.bound))
        return list(uses_of_steps(plan.steps.values()))

    def flows(self) -> list[Path]:
        """Return the project's flow files."""
        return list(dict.fromkeys(file for path in self.settings.flows for file in flow_files(path)))

    def flow_file(self, target: StrPath) -> Path | None:
        """Return the file that `target` names, from the current folder or from the root. None means it is a pin."""
        text = os.fspath(target)
        for path in (Path(os.path.abspath(place)) for place in (text, self.root / text)):
            if path in self.contents or os.path.isfile(path):
                return path
        if isinstance(target, str) and "/" in text and not text.lower().endswith((".yaml", ".yml", ".py")):
            return None
        known = [os.path.relpath(file) for file in self.flows()]
        hint = choices("Give a pin such as pack/skill@1.2.0, or a flow file. The project has", text, known)
        if skills := skills_called(self.registry, text):
            hint = f"A skill is named with its pack: {' or '.join(skills)}."
        raise CheckError(Fault("unknown-flow", f'there is no flow file "{text}"', hint))


def discover(workspace: Workspace) -> dict[str, list[LazyPack]]:
    """Find the packs by name: installed ones, those in folders, those of plugins and isolated ones. Import none."""
    settings, reader = workspace.settings, workspace.registry.reader
    found: dict[str, list[LazyPack]] = defaultdict(list)
    for point in workspace.points:
        if point.group == "skillpin.packs":
            locate = partial(installed_pack, point, workspace.locations.get(point.name))
            found[point.name].append(LazyPack(point.name, locate, reader))
    for source in map(folder_pack, pack_folders(settings.packs)):
        found[source.name].append(LazyPack.at(source, reader))
    _add_packs_of_plugins(workspace, found)

    # These two replace any other pack of their name.
    for name, requirement in settings.isolated.items():
        install = partial(_install_isolated, reader.store, name, requirement)
        is_folder = os.path.isdir(workspace.root / os.path.expanduser(requirement))
        found[name] = [LazyPack(name, install, reader, is_remote=not is_folder)]
    chosen = [folder_pack(folder) for folder in workspace.chosen]
    for name in {source.name for source in chosen}:
        known = {lazy.source.path: lazy for lazy in reversed(found[name]) if not lazy.is_remote}
        sources = [source for source in chosen if source.name == name]
        found[name] = [known.get(source.path) or LazyPack.at(source, reader) for source in sources]
    return dict(found)


def _add_packs_of_plugins(workspace: Workspace, found: dict[str, list[LazyPack]]) -> None:
    plugins, settings = workspace.plugins, workspace.settings
    answers = plugins.call("skillpin_packs", root=workspace.root, settings=settings.data)
    faults = [fault for fault in plugins.faults if fault.code != "unused-source"]  # Those of the last discovery go.
    for sources in answers:
        for source in sources:
            if fault := _unused_source(source, found[source.name], settings):
                faults.append(fault)
            else:
                found[source.name].append(LazyPack.at(source, workspace.registry.reader))
    plugins.faults[:] = faults


def _install_isolated(store: Store, name: str, requirement: str) -> PackSource:
    return store.environments_for(name).install(name, requirement)


def _unused_source(source: PackSource, same_name: Iterable[LazyPack], settings: Settings) -> Fault | None:
    """Return a fault if a plugin's pack gives way to another. It is an error if other files were meant to run."""
    if source.name in settings.isolated:
        cause = "`isolate:` names that pack too"
    elif any(lazy.source.path == source.path for lazy in same_name):
        cause = "its folder was already found as that pack"
    else:
        return None
    message = f'a plugin gives the pack "{source.name}", which is not used: {cause}'
    hint = "Keep one: change the plugin's settings, or `packs:` or `isolate:` in skillpin.yaml."
    severity: Severity = "error" if source.build or source.faults else "warning"
    return Fault("unused-source", message, hint, str(source.folder), severity=severity)


def flow_files(path: Path, above: tuple[str, ...] = ()) -> list[Path]:
    """Return the flow files at or below `path`. Hidden files, packs and skillpin.yaml are left out."""
    if not os.path.isdir(path):
        return [Path(os.path.abspath(path))] if os.path.isfile(path) else []
    real = os.path.realpath(path)  # A link may lead back to a folder `above`.
    if real in above or is_pack(path):
        return []
    children = sorted(path.iterdir())
    visible = (
        child for child in children if not child.name.startswith((".", "#")) and child.name not in SETTINGS_FILES
    )
    wanted = (
        child
        for child in visible
        if os.path.isdir(child) or child.suffix.lower() in (".yaml", ".yml") or is_python_flow(child)
    )
    return [file for child in wanted for file in flow_files(child, (*above, real))]


def _new_reader(root: Path, plugins: Plugins, settings: Settings, store: Store, topics: Topics) -> PackReader:
    kinds = load_kinds(plugins, root, settings.data, topics)
    return PackReader(store, kinds, load_extensions(plugins, kinds))
