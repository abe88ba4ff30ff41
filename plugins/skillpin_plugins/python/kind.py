"""Loads a `python:` skill: imports its function from the snapshot, checks it, and makes it callable with JSON."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import skillpin
from skillpin_plugins.python.compare import Comparison
from skillpin_plugins.python.computed_defaults import hashes_of, uncached_where_made
from skillpin_plugins.python.derivation import derive_for
from skillpin_plugins.python.description import FunctionDescription, Shape
from skillpin_plugins.python.escapes import Escapes
from skillpin_plugins.python.function import Call, Function, make_call
from skillpin_plugins.python.host_copy import warn_of_host_copy
from skillpin_plugins.python.importer import CompiledFile, Generation
from skillpin_plugins.python.load_faults import load_fault
from skillpin_plugins.python.loading import LoadError, load_function
from skillpin_plugins.python.locations import display_folder, importer_by_own_name, new_location
from skillpin_plugins.python.sources import Source, Sources
from skillpin_plugins.sdk.files import has_file
from skillpin_plugins.sdk.schemas import inline

if TYPE_CHECKING:
    from skillpin_plugins.python.pool import Pool
    from skillpin_plugins.python.supplies import Supplies

# Workers for each skill of an isolated pack. Such a skill may be waiting rather than computing, so cores are no limit.
_MAX_WORKERS = 16


class _Entry(NamedTuple):
    """What `python: file.py:name` names. `file` is a path in the pack, and `errors` are a decorator's."""

    file: str
    name: str
    errors: dict[str, str]


class _Checked(NamedTuple):
    """The outcome of a definition check that found no error."""

    function: FunctionDescription
    shape: Shape
    warnings: list[skillpin.Fault]

    def implementation(self, skill: skillpin.Skill, call: Call, concurrency: int | None) -> skillpin.Implementation:
        """Return what runs the skill through `call`."""
        return skillpin.Implementation(
            uncached_where_made(call, self.function),
            self.warnings,
            concurrency=concurrency,
            computed_defaults=hashes_of(self.function, skill.inputs.defaults),
        )


class PythonKind(skillpin.Kind):
    """Runs Python functions, in this process or, if the pack or the skill is isolated, in workers."""

    key = "python"
    schema: ClassVar[dict[str, Any]] = {
        "type": "string",
        "description": "file.py:function, by a path from the skill's folder.",
    }

    def __init__(self) -> None:
        self._generations: dict[skillpin.Pack, Generation] = {}
        self._pools: dict[skillpin.Pack, Pool] = {}
        self._escapes: dict[skillpin.Pack, Escapes] = {}
        self._derived_from: WeakKeyDictionary[skillpin.Skill, Function] = WeakKeyDictionary()  # Until it is loaded.
        self._supplies: Supplies | None = None  # Made when a function first needs config or a resource.
        self._has_had_pools = False
        # These caches outlive a snapshot, so that a reload parses and compiles only the files that changed.
        self._source_caches: dict[Path, dict[str, Source]] = {}  # By a pack's folder.
        self._code_cache: dict[str, CompiledFile] = {}
        self._config_mentions: dict[Path, tuple[str, bool]] = {}  # By file: its hash, and whether it may define one.

    def check(self, pack: skillpin.Pack) -> Iterable[skillpin.Fault]:
        """Return the syntax errors and the escapes of all of the pack's Python files."""
        escapes = self._escapes_of(pack)
        return [*escapes.sources.syntax_faults(), *escapes.in_pack()]

    def reach(self, skill: skillpin.Skill) -> dict[str, bool]:
        """Return the files that the skill's function can import or read."""
        from skillpin_plugins.python.reach import reach

        return reach(skill.pack, _entry_of(skill).file)

    def config(self, pack: skillpin.Pack) -> dict[skillpin.Pin, dict[str, dict[str, Any]]]:
        """Read from the source which config values each function takes."""
        if pack.name == "std" or not any(self._may_define_config(pack, file) for file in pack.files):
            return {}
        from skillpin_plugins.python.declared_config import DeclaredConfig

        declared = DeclaredConfig(pack)
        found = {}
        for skill in pack.skills.values():
            if skill.kind == self.key and isinstance(skill.spec, str):
                with suppress(skillpin.CheckError):
                    entry = _entry_of(skill)
                    found[skill.pin] = declared.of(entry.file, entry.name)
        return {pin: values for pin, values in found.items() if values}

    def close(self) -> None:
        """Wait for the resources that are closing, here and in workers."""
        if self._supplies:
            self._supplies.wait()
        if self._has_had_pools:
            from skillpin_plugins.python.pool import wait_for_closing_workers

            wait_for_closing_workers()

    def derive(self, skill: skillpin.Skill) -> skillpin.DerivedContract:
        """Import the skill's function, and return the contract that its annotations state."""
        entry = _entry_of(skill)
        if skill.is_decorated:
            return derive_for(skill, self._describe(skill, entry, {}))
        from skillpin_plugins.python.refreshing import refreshed

        function = self._describe(skill, entry, skill.inputs.defaults)
        return refreshed(skill, function, Comparison(skill, function, entry.name, entry.file))

    def _describe(self, skill: skillpin.Skill, entry: _Entry, defaults: dict[str, Any]) -> FunctionDescription:
        try:
            if skill.pack.python or skill.isolation:
                return self._pool_of(skill.pack).describe(entry.file, entry.name, defaults, entry.errors)
            function = self._derived_from[skill] = self._import_function(skill, entry)
            return function.describe(defaults)
        except LoadError as error:
            raise skillpin.CheckError(load_fault(skill, error.failure)) from None

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        """Import the skill's function, and check it against skill.yaml."""
        entry = _entry_of(skill)
        try:
            if skill.pack.python or skill.isolation:
                return self._load_in_worker(skill, entry)
            return self._load_here(skill, entry)
        except LoadError as error:
            raise skillpin.CheckError(load_fault(skill, error.failure)) from None

    def _load_here(self, skill: skillpin.Skill, entry: _Entry) -> skillpin.Implementation:
        function = self._derived_from.pop(skill, None) or self._import_function(skill, entry)
        checked = self._check_definition(skill, entry, function.describe(skill.inputs.defaults))
        if not function.needs:
            return self._implementation(
                skill, make_call(function, checked.shape, list(skill.outputs.names), _file_outputs(skill)), checked
            )
        if skill.is_flow:
            raise skillpin.CheckError([_need_of_flow(skill, name) for name in function.needs])
        from skillpin_plugins.python.supplies import Supplies, with_needs

        self._supplies = self._supplies or Supplies()
        injection = self._supplies.injection(skill.pack, function)
        call = make_call(function, checked.shape, list(skill.outputs.names), _file_outputs(skill), injection.wrap)
        return with_needs(skill, self._implementation(skill, call, checked), injection.describe())

    def _implementation(self, skill: skillpin.Skill, call: Call, checked: _Checked) -> skillpin.Implementation:
        if generation := self._generations.get(skill.pack):
            call = self._escapes_of(skill.pack).watch(call, generation)
        return checked.implementation(skill, call, concurrency=None)

    def _load_in_worker(self, skill: skillpin.Skill, entry: _Entry) -> skillpin.Implementation:
        pool = self._pool_of(skill.pack)
        described = pool.describe(entry.file, entry.name, skill.inputs.defaults, entry.errors)
        checked = self._check_definition(skill, entry, described)
        call = pool.make_call(
            entry.file,
            entry.name,
            errors=entry.errors,
            shape=checked.shape,
            outputs=list(skill.outputs.names),
            file_outputs=_file_outputs(skill),
            has_file_inputs=skill.inputs.has_files,
            warn=self._escapes_of(skill.pack).warn,
        )
        concurrency = os.cpu_count() if skill.isolation else _MAX_WORKERS
        implementation = checked.implementation(skill, call, concurrency)
        if "needs" not in described:
            return implementation
        from skillpin_plugins.python.supplies import with_needs

        return with_needs(skill, implementation, described["needs"])

    def _import_function(self, skill: skillpin.Skill, entry: _Entry) -> Function:
        pack = skill.pack
        importer = importer_by_own_name(skill)
        if importer:
            return load_function(importer, str(pack.source.folder), *entry)
        return load_function(self._generation_of(pack).load, str(display_folder(pack)), *entry)

    def _check_definition(self, skill: skillpin.Skill, entry: _Entry, function: FunctionDescription) -> _Checked:
        """Compare the function with skill.yaml. Raises `CheckError`."""
        comparison = Comparison(skill, function, entry.name, entry.file)
        faults = comparison.faults()
        if any(fault.severity == "error" for fault in faults):
            raise skillpin.CheckError(faults)
        return _Checked(function, comparison.shape, faults + self._escapes_of(skill.pack).from_file(entry.file))

    def _generation_of(self, pack: skillpin.Pack) -> Generation:
        if pack not in self._generations:
            warn_of_host_copy(pack)
            code_cache = self._code_cache if pack.source.origin == "working" else None
            generation = Generation(new_location(pack), code_cache).install()
            self._generations[pack] = generation
            pack.on_close(lambda: self._unload(pack))
            with suppress(OSError):  # The disk is full, and the journal will report that.
                generation.share_with_children(str(pack.scratch))
        return self._generations[pack]

    def _unload(self, pack: skillpin.Pack) -> None:
        unload = self._generations.pop(pack).unload
        if self._supplies:
            self._supplies.after_closing(pack, unload)
        else:
            unload()

    def _may_define_config(self, pack: skillpin.Pack, file: str) -> bool:
        if not file.endswith(".py"):
            return False
        path, content_hash = pack.source.folder / file, pack.files[file]
        if path not in self._config_mentions or self._config_mentions[path][0] != content_hash:
            content = pack.read(file)
            self._config_mentions[path] = content_hash, b"Config" in content and b"skillpin" in content
        return self._config_mentions[path][1]

    def _escapes_of(self, pack: skillpin.Pack) -> Escapes:
        if pack not in self._escapes:
            source_cache = self._source_caches.setdefault(pack.source.folder, {})
            self._escapes[pack] = Escapes(Sources(pack, source_cache))
            pack.on_close(lambda: self._escapes.pop(pack, None))
        return self._escapes[pack]

    def _pool_of(self, pack: skillpin.Pack) -> Pool:
        from skillpin_plugins.python.pool import Pool

        if pack not in self._pools:
            warn_of_host_copy(pack)
            self._has_had_pools = True
            self._pools[pack] = Pool(pack, new_location(pack))
            pack.on_close(lambda: self._pools.pop(pack).close())
        return self._pools[pack]


def _file_outputs(skill: skillpin.Skill) -> list[str]:
    outputs = skill.outputs
    return [name for name in outputs.names if has_file(inline(outputs.field(name)))] if outputs.has_files else []


def _need_of_flow(flow: skillpin.Skill, parameter: str) -> skillpin.Fault:
    message = f'"{parameter}" asks for config or a resource, and only the skills of a pack get those'
    hint = "Move what needs it into a skill, and `use` that. Or make the value an input of the flow."
    return flow.fault("bad-resource", message, hint)


def _entry_of(skill: skillpin.Skill) -> _Entry:
    """Read the skill's `python:` key. Raises `CheckError`."""
    path, _, name = (part.strip() for part in skill.spec.rpartition(":"))
    if not path.endswith(".py") or not name:
        message = f'"{skill.spec}" does not name a file and a function'
        raise skillpin.CheckError(skill.fault("bad-value", message, "Write `python: file.py:function`."))
    file = skill.find(path)
    if file.count(".") > 1:
        message = f'Python cannot import "{file}"'
        raise skillpin.CheckError(skill.fault("bad-name", message, "Take the dots out of its name."))
    return _Entry(file, name, skill.option("errors", {}))
