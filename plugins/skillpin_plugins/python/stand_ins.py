"""What a pack's rewritten code calls in place of the functions that would take it out of its snapshot.

Child processes load this file too, so it uses the standard library alone.
"""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from .registrations import Registrations
from .rewriting import METRIC_CLASSES, MODULE_NAME_PARAMETERS, is_within

__tracebackhide__ = True


class StandIns:
    """The stand-ins of one snapshot. The `Rewriter` inserts the calls of `top_package` and `replace`.

    Attributes:
        imported_by_name: The modules outside the snapshot that its code has asked for by a name in a string.
    """

    def __init__(self, alias: str, package: str | None, registrations: Registrations) -> None:
        self._alias = alias
        self._package = package
        self._registrations = registrations
        self.imported_by_name: set[str] = set()

    def top_package(self, name: str) -> Any:
        """Return what an import statement should bind to the top-level `name`.

        If the pack is `acme.text`, then `import acme.text` binds `acme`. That must be all of the installed `acme`,
        except for its attribute `text`, which must be the snapshot.
        """
        if name == self._package:
            return sys.modules[self._alias]
        child = (self._package or "").removeprefix(f"{name}.").partition(".")[0]
        parent = ModuleType(name)
        vars(parent)[child] = self.top_package(f"{name}.{child}")
        vars(parent)["__getattr__"] = lambda key: getattr(import_module(name), key)
        return parent

    def replace(self, name: str, function: Any) -> Any:
        """Return the stand-in for `function`, which the pack's code imported under the dotted `name`."""
        if name == "addHandler":
            is_logger = getattr(function, "__qualname__", "") == "Logger.addHandler" and hasattr(function, "__self__")
            if is_logger:
                return partial(self._registrations.add_handler, function)
            return function
        if not _is_from_library(name, function):  # A variable hides the import, or a test has put a mock in.
            return function
        if name in METRIC_CLASSES:
            return partial(self._registrations.create_metric, function)
        if name == "atexit.register":
            return self._registrations.register_exit
        if name == "atexit.unregister":
            return self._registrations.unregister_exit
        if name.endswith("__import__"):
            return partial(self._import, function)
        if name == "importlib.import_module":
            return self._import_module
        return partial(self._call_with_pinned_name, function, MODULE_NAME_PARAMETERS[name])

    def _pinned(self, name: Any) -> Any:
        """Translate a name of the pack's own to the snapshot's, and note any other. It may end in `:attribute`."""
        if not isinstance(name, str):
            return name
        module = name.partition(":")[0]
        if is_within(module, self._package):
            return self._alias + name.removeprefix(self._package or "")
        if not is_within(module, self._alias):
            self.imported_by_name.add(module)
        return name

    def _call_with_pinned_name(
        self, function: Callable[..., Any], parameter: str, /, *arguments: Any, **options: Any
    ) -> Any:
        """Call a function whose first parameter, `parameter`, takes the name of a module."""
        for key in {parameter, "package", "anchor"} & options.keys():
            options[key] = self._pinned(options[key])
        if not arguments and not options and parameter == "package":
            # `importlib.resources.files()` uses the package of its caller, which would now be this module.
            return function(sys._getframe(1).f_globals["__package__"])
        if function.__name__ == "find_spec":  # Its second parameter is the package of a relative name.
            return function(*map(self._pinned, arguments), **options)
        return function(*map(self._pinned, arguments[:1]), *arguments[1:], **options)

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        """Stand in for `importlib.import_module`."""
        if package and name.startswith("."):
            if self._package and is_within(package, self._alias):
                package = self._package + package.removeprefix(self._alias)
            name = resolve_name(name, package)
        return import_module(self._pinned(name))

    def _import(
        self,
        function: Callable[..., Any],
        /,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        """Stand in for `function`, which is `__import__`."""
        if level:
            return function(name, globals, locals, fromlist, level)
        module = function(self._pinned(name), globals, locals, fromlist)
        if is_within(name, self._package) and not fromlist:
            return self.top_package(name.partition(".")[0])
        return module


def _is_from_library(name: str, function: object) -> bool:
    """Return whether `function` really comes from the library that its dotted name starts with."""
    library = str(getattr(function, "__module__", "")).partition(".")[0]
    return library in (name.partition(".")[0], "builtins", "_frozen_importlib") and hasattr(function, "__name__")
