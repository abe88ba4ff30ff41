"""The python kind's side of config and resources: the stores of its packs, and the faults of what skills need."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import skillpin
from skillpin_plugins.python.computed_defaults import uncached
from skillpin_plugins.python.description import ConfigProblem, NeedsDescription
from skillpin_plugins.python.function import Call, Function
from skillpin_plugins.python.injection import Injection
from skillpin_plugins.python.resource_store import ResourceStore

__tracebackhide__ = True

T = TypeVar("T")

_MIN_SECRET = 8  # A shorter value cannot be masked.


class _LocalHost:
    """The `Host` of calls in this process."""

    def loop(self, context: skillpin.Attempt) -> asyncio.AbstractEventLoop:
        """Return the run's event loop."""
        return context.loop

    def block(self, future: Future[T], context: skillpin.Attempt) -> T:
        """Wait for the future, unless the run's loop closes first."""
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=1)
            if context.loop.is_closed():
                raise TimeoutError("the event loop of its run has ended")

    def is_over(self, context: skillpin.Attempt) -> bool:
        """Return whether the attempt has been given up on."""
        return context.is_over


class Supplies:
    """The stores of the packs whose skills need config or resources in this process."""

    def __init__(self) -> None:
        self._stores: dict[skillpin.Pack, ResourceStore] = {}

    def injection(self, pack: skillpin.Pack, function: Function) -> Injection:
        """Return what gives a function of the pack what it needs. Raises `LoadError`."""
        if pack not in self._stores:
            provided = pack.provided
            store = self._stores[pack] = ResourceStore(pack.name, provided.config, provided.root, provided.resources)
            pack.on_close(store.close)
            store.closed.add_done_callback(lambda _: self._stores.pop(pack))
        return Injection(function.needs, self._stores[pack], _LocalHost())

    def after_closing(self, pack: skillpin.Pack, callback: Callable[[], object]) -> None:
        """Call `callback` once the resources of a closed pack have closed too. Until then they need its modules."""
        store = self._stores.get(pack)
        if store:
            store.closed.add_done_callback(lambda _: callback())
        else:
            callback()

    def wait(self) -> None:
        """Wait for the resources that are closing."""
        for store in list(self._stores.values()):
            store.wait()


def with_needs(
    skill: skillpin.Skill, implementation: skillpin.Implementation, described: NeedsDescription
) -> skillpin.Implementation:
    """Return the implementation with its needs and its settings, and mask its secrets. Raises `CheckError`."""
    provided = skill.pack.provided
    for secret in described["secrets"]:
        provided.add_secret(secret)
    faults = {_fault(skill, problem): problem["is_missing"] for problem in described["problems"]}
    missing = [fault for fault, is_missing in faults.items() if is_missing]
    if len(missing) < len(faults):
        raise skillpin.CheckError(faults)
    if clashes := list(_name_clashes(skill, described)):
        raise skillpin.CheckError(clashes)

    if skill.pack.python or skill.isolation:
        missing += [_cannot_lend(skill, name) for name in described["lent"]]
    call = implementation.call
    if missing:
        call = _refusing(missing[0])
    elif described["lent"]:
        call = uncached(call, when=lambda inputs: True)
    return replace(
        implementation,
        call=call,
        warnings=[*implementation.warnings, *_short_secrets(skill, described)],
        settings=described["settings"] or None,
        needs=skillpin.Needs(described["config"], described["resources"], described["lent"], missing),
    )


def _cannot_lend(skill: skillpin.Skill, name: str) -> skillpin.Fault:
    message = f'{skill.pin} runs in a process of its own, which the lent "{skill.pack.name}/{name}" cannot reach'
    hint = "Leave it out of `resources=`, and steer the pack's own resource by its config. Or do not isolate it."
    return skill.fault("cannot-lend", message, hint)


def _fault(skill: skillpin.Skill, problem: ConfigProblem) -> skillpin.Fault:
    provided, path = skill.pack.provided, problem["path"]
    described = skill.pack.config.get(str(path[0]), {}) if path else {}
    about = " ".join(
        filter(None, [f"Its type is {described['type']}." if described else "", described.get("description")])
    )
    if not problem["is_missing"]:
        return provided.fault(path, problem["message"], f"Correct the value. {about}".strip())
    value = f'"${{{{ env.{str(path[-1]).upper()} }}}}"' if "Secret" in described.get("type", "") else "VALUE"
    for key in reversed([skill.pack.name, *path]):
        value = f"{{{key}: {value}}}"
    hint = f"Add it to skillpin.yaml: `config: {value}`. {about}"
    return provided.fault(path, "it is required, and missing", hint.strip())


def _name_clashes(skill: skillpin.Skill, described: NeedsDescription) -> list[skillpin.Fault]:
    return [
        skill.fault(
            "bad-resource",
            f'"{name}" is an input, and also a parameter that gets config or a resource',
            "Rename one of them.",
            at=("inputs", name),
        )
        for name in described["parameters"]
        if name in skill.inputs.names
    ]


def _short_secrets(skill: skillpin.Skill, described: NeedsDescription) -> list[skillpin.Fault]:
    provided = skill.pack.provided
    message = f"this secret has fewer than {_MIN_SECRET} characters, so it cannot be masked"
    return [
        provided.fault([name], message, "Use a longer one.", "short-secret").as_warning()
        for name, value in provided.config.items()
        if value in described["secrets"] and 0 < len(value) < _MIN_SECRET
    ]


def _refusing(fault: skillpin.Fault) -> Call:
    async def call(inputs: dict[str, Any], attempt: skillpin.Attempt) -> Any:
        raise skillpin.SkillError(f"{fault.message}. {fault.hint}", fault.code, retry=False)

    return call
