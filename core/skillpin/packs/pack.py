"""A pack and its skills, as read from one snapshot."""

from __future__ import annotations

import os
import posixpath
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from skillpin.errors import CheckError, FaultList, SkillError
from skillpin.expressions.outcomes import ExpressionError
from skillpin.expressions.templates import Template, expressions_of, names_read, read_template
from skillpin.faults import Fault, Severity, choices, has_errors
from skillpin.packs.contracts import Contracts, DerivedContract
from skillpin.packs.controls import Breaker, Check, Example, Policy
from skillpin.packs.effects import Effects
from skillpin.packs.installed import installed
from skillpin.packs.interrupts import is_from_signal
from skillpin.packs.kinds import Implementation, Kind
from skillpin.packs.provided import Provisions
from skillpin.packs.snapshot import Snapshot, read_source
from skillpin.packs.source import PackSource
from skillpin.packs.store import Store
from skillpin.packs.surroundings import FOLDER_REMEDY, importing
from skillpin.pins import Pin
from skillpin.schemas.fields import Fields
from skillpin.yaml.nodes import Node

Result = TypeVar("Result")

FLOW_PACK = "_flow"  # The name of the pack that the files of a Python flow make.
FLOW_KEY = "x-flow"  # In its pack.yaml, the flow's file. In its skill, the keys of `@flow`.


class Site(NamedTuple):
    """A `use` in a skill's Python.

    Attributes:
        name: The variable that holds it, or else the name of the skill that it calls.
        node: Its pin and its options, as the keys of a step.
        calls: Those of its calls that are certain to be its own, each with the names of its inputs as keys.
    """

    name: str
    node: Node
    calls: tuple[Node, ...] = ()

    def pins(self) -> Iterator[Node]:
        """Yield its own pin, and those of its fallback and its checks."""
        owners = (self.node, *self.node.elements("fallback"), *self.node.elements("checks"))
        return filter(None, (owner.get("uses") for owner in owners))


@dataclass(frozen=True)
class Calls:
    """Each `use` of a skill, the effects of each `ctx.step` by name, and the faults of reading those."""

    sites: tuple[Site, ...] = ()
    steps: Mapping[str, Effects] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()


_NO_CALLS = Calls()


@dataclass(frozen=True, eq=False)
class Skill:
    """One version of a skill, as its skill.yaml or its decorator states it.

    Attributes:
        pack: The snapshot that it is in.
        pin: Its pin.
        file: The path in the pack of its skill.yaml, or of the module with its decorator.
        kind: Its kind key, such as `python`.
        spec: The value of that key.
        description: What it does.
        when: When to use it.
        deprecated: Why it should no longer be used, or None.
        inputs: What it takes.
        outputs: What it gives.
        isolation: `process`, or None.
        examples: Its examples.
        faults: The faults of its skill.yaml.
    """

    pack: Pack = field(repr=False)
    pin: Pin
    file: str
    kind: str
    spec: Any
    description: str
    when: str
    deprecated: str | None
    inputs: Fields
    outputs: Fields
    isolation: str | None
    concurrency: int | None
    breaker: Breaker | None
    budget: int | None
    policy: Policy
    checks: tuple[Check, ...]
    examples: tuple[Example, ...]
    node: Node = field(repr=False)
    faults: tuple[Fault, ...]
    approve: Template | None = field(default=None, kw_only=True)
    needs_other_approver: bool = field(default=False, kw_only=True)
    expires: float | None = field(default=None, kw_only=True)

    def fault(
        self, code: str, message: str, hint: str = "", at: Sequence[str | int] = (), severity: Severity = "error"
    ) -> Fault:
        """Return a fault in skill.yaml, `at` a path of keys such as `("inputs", "text")`, or at its kind key."""
        if not at:
            place = self.node.descend((self.kind,))
        elif isinstance(at[-1], str):
            place = self.node.descend(tuple(at[:-1])).key(at[-1])
        else:
            place = self.node.descend(tuple(at[:-1])).descend((at[-1],))
        return place.fault(code, message, hint, severity)

    def option(self, key: str, default: Any = None) -> Any:
        """Return the value of a key that its kind, or another plugin, adds to skill.yaml."""
        return self.node.plain(key, default)

    def template(self, at: Sequence[str], name: str) -> Callable[[Any], Any]:
        """Compile the value `at` a path of keys in skill.yaml, whose expressions may use only `name`.

        Returns:
            A function that renders it, given the value of `name`. That function raises `SkillError`.

        Raises:
            CheckError: An expression has a fault.
        """
        faults: list[Fault] = FaultList()
        template = read_template(self.node.descend(tuple(at)), faults)
        for expression in expressions_of(template):
            for unknown in names_read(expression) - {name}:
                hint = f"Only `{name}` exists here."
                faults.append(expression.node.fault("unknown-name", f'unknown name "{unknown}"', hint))
        if faults:
            raise CheckError(faults)

        def render(value: Any) -> Any:
            try:
                return template.render({name: value})
            except ExpressionError as error:
                raise SkillError(f"`{at[-1]}` of {self.pin}: {error}", "expression") from None

        return render

    @property
    def is_decorated(self) -> bool:
        """Whether `@skill` declares it."""
        return False

    @property
    def needs_import(self) -> bool:
        """Whether its contract is in no file, so that its module is imported when its fields or faults are read."""
        return False

    @property
    def known_faults(self) -> tuple[Fault, ...]:
        """Its `faults`, as far as they show without a further import."""
        return self.faults

    def within(self, pack: Pack, more_faults: Sequence[Fault] = ()) -> Skill:
        """Return the same definition as a skill of that snapshot."""
        skill = object.__new__(type(self))  # `replace` takes five times as long, for each skill in each reload.
        vars(skill).update(vars(self), pack=pack, faults=(*self.faults, *more_faults))
        return skill

    def load_with(self, load: Callable[[Skill], Implementation]) -> Implementation:
        """Have its kind load it."""
        return load(self)

    @property
    def stated_effects(self) -> Effects | None:
        """The effects that its author has stated, by `effects` or `at_most_once`."""
        stated: Effects | None = "writes" if self.policy.at_most_once else self.node.plain("effects")
        return stated

    @property
    def own_effects(self) -> Effects:
        """The effects of its own code: as stated, or else as its kind infers. A project may declare others."""
        if self.stated_effects:
            return self.stated_effects
        if self.kind == "flow":
            return "none"
        kind = self.pack.kinds.get(self.kind)
        return kind.effects(self) if kind and not has_errors(self.known_faults) else "undeclared"

    @property
    def required(self) -> list[Node]:
        """The nodes of the pins that it may call."""
        entries = [*self._listed(), *(site.node for site in self.calls.sites)]
        pins = (entry.get("uses") if isinstance(entry.value, dict) else entry for entry in entries)
        return list(filter(None, pins))

    @property
    def guarded(self) -> list[Node]:
        """The entries of its lists of pins that are `{uses, approve}`."""
        return [entry for entry in self._listed() if entry.get("uses") and entry.get("approve")]

    def _listed(self) -> list[Node]:
        kind = self.pack.kinds.get(self.kind)
        pin_options = kind.pin_options if kind else ()
        return [node for key in ("requires", *pin_options) for node in self.node.elements(key)]

    @property
    def is_flow(self) -> bool:
        """Whether it is the function of a Python flow."""
        return self.pack.name == FLOW_PACK

    @property
    def calls(self) -> Calls:
        """What its Python calls through `use` and `ctx.step`. That is read from the source."""
        pack = self.pack
        if (pack.calling_files or self.is_flow) and self.kind == "python" and self.pin not in pack.calls:
            from skillpin.packs.calls import read_calls

            pack.calls[self.pin] = read_calls(self)
        return pack.calls.get(self.pin, _NO_CALLS)

    def find(self, path: str) -> str:
        """Return the name in the pack of a file, given its path from the skill's folder. May raise `CheckError`."""
        folder = posixpath.dirname(self.file)
        name = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
        if name.startswith(("../", "/")):
            hint = "Keep the file below the folder of pack.yaml."
            raise CheckError(self.fault("outside-pack", f'"{path}" leaves the pack', hint))
        if name not in self.pack.files:
            here = [posixpath.relpath(file, folder or ".") for file in self.pack.files if file.startswith(folder)]
            hint = choices("The folder holds", path, here)
            raise CheckError(self.fault("missing-file", f'there is no file "{path}"', hint))
        return name


class Pack:
    """One snapshot of a pack.

    Attributes:
        name: The pack's name.
        version: The version in its pack.yaml.
        description: The description there.
        digest: The hash that names this snapshot.
        source: Where it was found.
        files: A hash of each file's content, by the file's path in the pack.
        contracts: What its contracts.json holds, if it has one.
        skills: Its skills, by pin.
        faults: Those of pack.yaml, and of skill files too broken to give a pin. Each skill holds its own.
        in_place: Asks kinds to run the files in `source.folder` and not the snapshot, as tests want.
        provided: Its config, and the resources that are lent to it.
    """

    def __init__(self, source: PackSource, snapshot: Snapshot | None, store: Store, kinds: Mapping[str, Kind]) -> None:
        self.source = source
        self.name = source.name
        self.in_place = False
        self.provided = Provisions().of(source.name)
        self.version = ""
        self.description = ""
        self.digest = snapshot.digest if snapshot else ""
        self.files: Mapping[str, str] = snapshot.hashes if snapshot else {}
        self.node: Node | None = None
        self.contracts: Contracts | None = None
        self.skills: dict[Pin, Skill] = {}
        self.calling_files: set[str] = set()  # The Python files that may have a `use` or a `ctx.step`.
        self.calls: dict[Pin, Calls] = {}  # What has been found there, for each skill.
        self.faults: list[Fault] = []
        self._snapshot = snapshot
        self._store = store
        self.kinds = kinds
        self._loaded: dict[Pin, Implementation | CheckError] = {}
        self._folder_changers: set[Pin] = set()
        self._cleanup = ExitStack()
        self._lock = threading.RLock()

    @property
    def folder(self) -> Path:
        """The snapshot in the store: the files to run, which no edit or upgrade changes."""
        self.store_snapshot()
        return self._store.path / self.digest

    def store_snapshot(self) -> None:
        """Write the snapshot to the store, unless that has been done. It is then no longer held in memory."""
        with self._lock:
            if self._snapshot:
                self._put(self._snapshot)
                self._snapshot = None

    def _put(self, snapshot: Snapshot) -> None:
        lease = self._store.put(snapshot)
        self.on_close(lambda: lease.unlink(missing_ok=True))

    def restore(self) -> None:
        """Write the snapshot to the store again if it was removed. Raises `CheckError` if its files are gone."""
        if self._snapshot or not self.digest or os.access(f"{self._store.path}/{self.digest}", os.F_OK):
            return
        with self._lock:
            snapshot = self._read_source_again()
            if not snapshot or snapshot.digest != self.digest:
                message = f'the snapshot of pack "{self.name}" was removed from the store while it was in use'
                hint = "Start again. If it was a locked snapshot, `skillpin sync` fetches it."
                raise CheckError(Fault("not-synced", message, hint, str(self._store.path)))
            self._put(snapshot)

    def _read_source_again(self) -> Snapshot | None:
        try:
            return read_source(self.source)[0]
        except CheckError:
            return None

    @cached_property
    def is_compiled(self) -> bool:
        """Whether it has extension modules, which a process can load only once."""
        return any(name.endswith((".so", ".pyd")) and b"PyInit_" in self.read(name) for name in self.files)

    @cached_property
    def python(self) -> Path | None:
        """The interpreter of its own environment, if it is isolated. Raises `CheckError` if that cannot be made."""
        if self.source.libraries is None:
            return None
        environments = self._store.environments_for(self.name)
        return environments.python(self.source, self.folder.name, is_compiled=self.is_compiled)

    @cached_property
    def declared_config(self) -> Mapping[Pin, Mapping[str, dict[str, Any]]]:
        """The config that each of its skills takes, as `Kind.config` describes it."""
        return {pin: values for kind in self.kinds_in_use() for pin, values in kind.config(self).items()}

    @property
    def config(self) -> Mapping[str, dict[str, Any]]:
        """The config values that its skills take, by name, as `Kind.config` describes them. Imports nothing."""
        return {name: described for values in self.declared_config.values() for name, described in values.items()}

    @property
    def scratch(self) -> Path:
        """A folder that is this process's own, and is removed when it ends."""
        return self._store.state_folder.live

    def option(self, key: str, default: Any = None) -> Any:
        """Return the value of a key that a plugin adds to pack.yaml."""
        return self.node.plain(key, default) if self.node else default

    def read(self, name: str) -> bytes:
        """Return the content of one of its `files`."""
        snapshot = self._snapshot
        return snapshot.contents[name] if snapshot else (self.folder / name).read_bytes()

    def on_close(self, callback: Callable[[], object]) -> None:
        """Have `callback` called when nothing uses the snapshot any more."""
        self._cleanup.callback(callback)

    def implementation(self, skill: Skill) -> Implementation:
        """Return what runs a skill, or raise `CheckError`. A skill is loaded once, even if that fails."""
        with self._lock:
            if skill.pin not in self._loaded:
                try:
                    self._loaded[skill.pin] = self._load(skill)
                except CheckError as error:
                    self._loaded[skill.pin] = CheckError(error.faults)
        loaded = self._loaded[skill.pin]
        if isinstance(loaded, CheckError):
            raise CheckError(loaded.faults)
        return loaded

    def derive(self, skill: Skill) -> DerivedContract | None:
        """Return the contract that a skill's implementation states, if its kind can tell. May raise `CheckError`."""
        with self._lock:
            return self._import(skill, self.kinds[skill.kind].derive)

    def _load(self, skill: Skill) -> Implementation:
        loaded = skill.load_with(lambda skill: self._import(skill, self.kinds[skill.kind].load))
        if skill.pin not in self._folder_changers:
            return loaded
        message = f"importing {skill.pin} changed the current folder, which all skills share. It was put back"
        warning = skill.fault("changed-folder", message, f"{FOLDER_REMEDY}.", severity="warning")
        return replace(loaded, warnings=[*loaded.warnings, warning])

    def _import(self, skill: Skill, work: Callable[[Skill], Result]) -> Result:
        """Do work that may import the pack."""
        installed()  # Notes the versions that the imports below will get.
        try:
            with importing() as code:
                result = work(skill)
        except BaseException as error:
            if isinstance(error, Exception) or is_from_signal(error):
                raise
            message = f'pack "{self.name}" cannot be imported: it raises {error!r}'
            hint = "Code at the top of a module runs on import. Mend it, or move it into the function."
            raise CheckError(skill.fault("import-failed", message, hint)) from None
        if code.folder:
            self._folder_changers.add(skill.pin)
        return result

    def errors(self) -> list[Fault]:
        """Return the errors of its files, and of the skills that have been loaded so far."""
        faults = list(self.faults)
        for skill in self.skills.values():
            faults += skill.known_faults
        for loaded in list(self._loaded.values()):
            if isinstance(loaded, CheckError):
                faults += loaded.faults
        return [fault for fault in faults if fault.severity == "error"]

    def kinds_in_use(self) -> Collection[Kind]:
        """Return the kinds of its skills."""
        used = {skill.kind for skill in self.skills.values()}
        return [kind for key, kind in self.kinds.items() if key in used]

    def close(self) -> None:
        """Unload its skills, and run what `on_close` was given."""
        self._loaded.clear()
        self._snapshot = None
        self._cleanup.close()
