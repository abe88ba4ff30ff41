"""Loads plugins. One that is broken becomes a fault, and costs the others nothing."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pluggy

from skillpin import hooks
from skillpin.errors import CheckError, SkillError
from skillpin.faults import Fault
from skillpin.packs.discovery import entry_points, owner_of


class Plugins:
    """The installed plugins, and any `extra` objects that implement hooks. `faults` tells of those that failed."""

    def __init__(self, extra: Iterable[object] = ()) -> None:
        self.faults: list[Fault] = []
        self._manager = pluggy.PluginManager("skillpin")
        self._manager.add_hookspecs(hooks)
        self._owners: dict[str, str] = {}
        self.entry_points = entry_points()
        # Not pluggy's own loader, which drops a repeated name silently and stops at the first import error.
        # skillpin's own come first, so that a clash is the newcomer's fault.
        points = [(owner_of(point)[0], point) for point in self.entry_points if point.group == "skillpin.plugins"]
        for owner, point in sorted(points, key=lambda pair: (pair[0] != "skillpin", pair[0], pair[1].name)):
            self._register(point.name, owner, point.load)
        for plugin in extra:
            self._register(
                f"{type(plugin).__name__}-{id(plugin):x}", "this program", partial(lambda same: same, plugin)
            )

    def _register(self, name: str, owner: str, load: Callable[[], object]) -> None:
        if name in self._owners:
            message = f'{self._owners[name]} and {owner} both have a plugin named "{name}"'
            self.faults.append(Fault("duplicate-plugin", message, f"The one of {owner} is not loaded. Uninstall one."))
            return
        self._owners[name] = owner
        try:
            plugin = load()
            self._manager.register(plugin, name)
            self._manager.check_pending()
            for caller in self._manager.get_hookcallers(plugin) or ():
                if any(inspect.iscoroutinefunction(each.function) for each in caller.get_hookimpls()):
                    raise TypeError(f"{caller.name} is async, and hooks may not be")
        except (Exception, SystemExit) as error:
            self._manager.unregister(name=name)
            self.faults.append(self._fault(name, "could not be loaded", error))

    def call(self, hook: str, faults: list[Fault] | None = None, /, **arguments: Any) -> list[Any]:
        """Each plugin's answer to a hook. Failures are added to `faults`, by default this object's own."""
        answers = []
        for each in getattr(self._manager.hook, hook).get_hookimpls():
            try:
                answer = each.function(*(arguments[name] for name in each.argnames))
                if answer is not None:
                    answers.append(list(answer) if isinstance(answer, Iterator) else answer)
            except (Exception, SystemExit) as error:
                found = (
                    error.faults
                    if isinstance(error, CheckError)
                    else [self._fault(each.plugin_name, f"failed in {hook}", error)]
                )
                known = self.faults if faults is None else faults
                known += [fault for fault in found if fault not in known]
        return answers

    def sections(self) -> dict[str, Any]:
        return {key: rule for answer in self.call("skillpin_sections") for key, rule in answer.items()}

    def observers(self) -> list[Callable[[Any], object]]:
        return [each.function for each in self._manager.hook.skillpin_observe.get_hookimpls()]

    def _fault(self, name: str, what: str, error: BaseException) -> Fault:
        owner = self._owners[name]
        message = f'plugin "{name}" of {owner} {what}: {SkillError.from_exception(error).message}'
        return Fault("broken-plugin", message, f"Upgrade, reinstall or uninstall {owner}.")
