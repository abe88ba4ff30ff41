"""Loads plugins, and calls their hooks through pluggy. A broken plugin becomes a fault, and the others still work."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FunctionType, MethodType, ModuleType
from typing import Any

import pluggy

from skillpin import hooks
from skillpin.errors import CheckError, SkillError
from skillpin.faults import Fault, choices
from skillpin.packs.discovery import entry_points, owner_of
from skillpin.plugins.isolation import isolate, isolate_wrapper
from skillpin.plugins.sections import JsonSchema, merge_sections
from skillpin.records import Event

_THIS_PROGRAM = "this program"
DISABLE_VARIABLE = "SKILLPIN_DISABLE_PLUGINS"
_BUILT_IN = "skillpin"  # The distribution of the built-in plugins.
_HOOK_TYPES = (FunctionType, MethodType, staticmethod, classmethod)  # All that pluggy takes for a hook.


@dataclass
class _HookCall:
    """What is collected while one hook is being called."""

    faults: list[Fault]
    built_in_answers: list[object] = field(default_factory=list)


_current_call: ContextVar[_HookCall] = ContextVar("skillpin_hook_call")


class _Manager(pluggy.PluginManager):
    """Skips the attributes that cannot be hooks. Searching them would take most of the time to load a plugin."""

    def __init__(self) -> None:
        super().__init__("skillpin")

    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Return the options of an attribute that implements a hook."""
        return super().parse_hookimpl_opts(plugin, name) if _may_be_hook(plugin, name) else None

    def parse_hookspec_opts(self, module_or_class: Any, name: str) -> pluggy.HookspecOpts | None:
        """Return the options of an attribute that defines a hook."""
        return super().parse_hookspec_opts(module_or_class, name) if _may_be_hook(module_or_class, name) else None


class Plugins:
    """The installed plugins, and any `extra` objects that implement hooks.

    Hooks are called in this order, unless `tryfirst` or `trylast` says otherwise: the built-in plugins, the other
    installed ones by distribution and name, and then the `extra` objects.

    Args:
        extra: Objects or modules with hook functions.
        disable: Names of installed plugins that are not loaded, beside those in `SKILLPIN_DISABLE_PLUGINS`.

    Attributes:
        faults: A fault for each plugin that could not be loaded, or whose hook failed.
    """

    def __init__(self, extra: Iterable[object] = (), *, disable: Iterable[str] = ()) -> None:
        self.faults: list[Fault] = []
        self.entry_points = entry_points()
        self._manager = _Manager()
        self._manager.add_hookspecs(hooks)
        self._owners: dict[str, str] = {}  # The distribution of each plugin, by the plugin's name.

        plugins = self._load_installed({*disable, *os.environ.get(DISABLE_VARIABLE, "").replace(",", " ").split()})
        for plugin in extra:
            name = f"{type(plugin).__name__}-{id(plugin):x}"
            self._owners[name] = _THIS_PROGRAM
            plugins[name] = plugin
        for name, plugin in reversed(plugins.items()):  # pluggy calls the last one first.
            with self._loading(name):
                self._manager.register(plugin, name)
        self._add_hookspecs()
        self._isolate_hooks()

    def call(self, hook: str, faults: list[Fault] | None = None, /, **arguments: Any) -> list[Any]:
        """Call a hook, and return the answers that are not None.

        Failures are added to `faults`, which is by default this object's own list. A hook that has the argument
        `plugins` is given this object.
        """
        return self._call(hook, _HookCall(self.faults if faults is None else faults), arguments)

    def call_built_ins_first(self, hook: str, /, **arguments: Any) -> list[Any]:
        """Call a hook, and put the built-in plugins' answers first, so that they win a clash of names."""
        call = _HookCall(self.faults)
        answers = self._call(hook, call, arguments)
        built_in = {id(answer) for answer in call.built_in_answers}
        return sorted(answers, key=lambda answer: id(answer) not in built_in)

    def sections(self) -> dict[str, JsonSchema]:
        """Return the keys that plugins add to skillpin.yaml, each with its schema."""
        clashes: list[Fault] = []
        sections = merge_sections(self.call_built_ins_first("skillpin_sections"), clashes)
        _add_new(self.faults, clashes)
        return sections

    def observers(self) -> list[Callable[[Event], object]]:
        """Return a function for each plugin that observes events, so that each can have its own thread."""
        implementations = reversed(self._manager.hook.skillpin_observe.get_hookimpls())
        plugins = {impl.plugin_name: impl.plugin for impl in implementations if not _is_wrapper(impl)}

        def observer(name: str) -> Callable[[Event], object]:
            others = [plugin for other, plugin in plugins.items() if other != name]
            caller = self._manager.subset_hook_caller("skillpin_observe", others)
            if self._owners.get(name) == _THIS_PROGRAM:
                return lambda event: caller(event=event)
            return lambda event: event.is_copy or caller(event=event)  # An installed one is on the workers too.

        return [observer(name) for name in plugins]

    def _call(self, hook: str, call: _HookCall, arguments: dict[str, Any]) -> list[Any]:
        caller = getattr(self._manager.hook, hook)
        token = _current_call.set(call)
        try:
            result = caller(**{"plugins": self, **arguments})
        finally:
            _current_call.reset(token)
        if result is None:
            return []
        return [result] if _gives_one_answer(caller) else list(result)

    def _load_installed(self, disabled: set[str]) -> dict[str, object]:
        """Import the plugins that entry points name.

        pluggy's own loader is not used: it drops a repeated name in silence, and stops at the first import error.
        """
        points = [point for point in self.entry_points if point.group == "skillpin.plugins"]
        one_point_each = {point.dist: point for point in points}
        owners = {distribution: owner_of(point)[0] for distribution, point in one_point_each.items()}
        # The built-in plugins come first, so that a clash of names is the newcomer's fault.
        points.sort(key=lambda point: (owners[point.dist] != _BUILT_IN, owners[point.dist], point.name))
        names = [point.name for point in points]
        for name in sorted(disabled.difference(names)):
            message = f'there is no plugin "{name}" to switch off'
            self.faults.append(Fault("unknown-plugin", message, choices("Installed", name, names), severity="warning"))

        plugins = {}
        for point in points:
            name, owner = point.name, owners[point.dist]
            if name in disabled:
                continue
            if name in self._owners:
                message = f'{self._owners[name]} and {owner} both have a plugin named "{name}"'
                hint = f"The one of {owner} is not loaded. Uninstall one."
                self.faults.append(Fault("duplicate-plugin", message, hint))
                continue
            self._owners[name] = owner
            with self._loading(name):
                plugins[name] = point.load()
        return plugins

    @contextmanager
    def _loading(self, name: str) -> Iterator[None]:
        """Turn a failure in the block into a fault, and leave that plugin out."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self._reject(name, error)

    def _reject(self, name: str, error: BaseException) -> None:
        self._manager.unregister(name=name)
        self.faults.append(self._fault(name, "could not be loaded", error))

    def _add_hookspecs(self) -> None:
        """Add the hooks that plugins define. They are asked one by one, so that a bad hook is its owner's fault."""
        for impl in reversed(self._manager.hook.skillpin_hookspecs.get_hookimpls()):
            with self._loading(impl.plugin_name):
                namespaces: Any = impl.function()
                for namespace in namespaces or ():
                    self._add_namespace(namespace, self._owners[impl.plugin_name])

    def _add_namespace(self, namespace: Any, owner: str) -> None:
        """Add hooks that the distribution `owner` defines. Leave out each plugin that implements one wrongly."""
        reference = _Manager()
        reference.add_hookspecs(namespace)
        implementers: dict[str, object] = {}
        for hook in vars(reference.hook):
            if caller := getattr(self._manager.hook, hook, None):
                implementers |= {impl.plugin_name: impl.plugin for impl in caller.get_hookimpls()}
        for name, plugin in implementers.items():
            if owner == self._owners[name] == _BUILT_IN:  # They are released together.
                continue
            with self._loading(name):
                reference.register(plugin, name)  # This validates the plugin against those hooks.
        self._manager.add_hookspecs(namespace)

    def _isolate_hooks(self) -> None:
        """Leave out the plugins that misuse a hook, and guard the hook functions of the others."""
        for caller in list(vars(self._manager.hook).values()):
            for impl in caller.get_hookimpls():
                if not self._manager.has_plugin(impl.plugin_name):
                    continue
                if inspect.iscoroutinefunction(impl.function):
                    self._reject(impl.plugin_name, TypeError(f"{caller.name} is async, and hooks may not be"))
                elif not caller.has_spec() and not impl.optionalhook:
                    self._reject(impl.plugin_name, TypeError(f"unknown hook {caller.name!r}"))
                elif caller.name != "skillpin_observe":  # An observer's thread logs its failures.
                    impl.function = self._isolated(caller, impl)

    def _isolated(self, caller: pluggy.HookCaller, impl: pluggy.HookImpl) -> Callable[..., Any]:
        def on_answer(answer: object) -> None:
            if self._owners[impl.plugin_name] == _BUILT_IN:
                _current_call.get().built_in_answers.append(answer)

        def on_error(error: BaseException) -> None:
            if isinstance(error, CheckError):
                faults = error.faults
            else:
                faults = [self._fault(impl.plugin_name, f"failed in {caller.name}", error)]
            _add_new(_current_call.get().faults, faults)

        if _is_wrapper(impl):
            return isolate_wrapper(impl.function, on_error, must_return=impl.wrapper and not _gives_one_answer(caller))
        return isolate(impl.function, on_answer, on_error)

    def _fault(self, name: str, what: str, error: BaseException) -> Fault:
        owner = self._owners[name]
        message = f'plugin "{name}" of {owner} {what}: {SkillError.from_exception(error).message}'
        return Fault("broken-plugin", message, f"Upgrade, reinstall or uninstall {owner}.")


def _may_be_hook(holder: object, name: str) -> bool:
    if name.startswith("__"):
        return False
    if type(holder) is not ModuleType:
        return True
    value = vars(holder).get(name)
    if type(value) is FunctionType:
        return bool(vars(value))  # A marker is an attribute, and most functions have none.
    return isinstance(value, _HOOK_TYPES)


def _is_wrapper(impl: pluggy.HookImpl) -> bool:
    return bool(impl.wrapper or impl.hookwrapper)


def _gives_one_answer(caller: pluggy.HookCaller) -> bool:
    return bool(caller.spec and caller.spec.opts.get("firstresult"))


def _add_new(faults: list[Fault], found: Iterable[Fault]) -> None:
    faults += [fault for fault in found if fault not in faults]
