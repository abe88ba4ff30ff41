"""`use` and `@flow`, with which Python code calls pinned skills.

Neither does much when it runs: `packs/calls.py` reads their arguments from the source. Isolated workers import this
module, so it uses the standard library alone.
"""

import json
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict, TypeVar, Unpack, overload

from skillpin.context import current_context
from skillpin.errors import SkillError

__tracebackhide__ = True

Json = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class _Host(Protocol):
    """A `Project`, which this module may not import."""

    def _run_use(self, pin: str, options: Json, inputs: Json) -> Awaitable[Json]: ...


class UseOptions(TypedDict, total=False):
    """The keyword arguments of `use`."""

    project: _Host
    description: str
    retry: int | Mapping[str, Any]
    timeout: str | float
    at_most_once: bool
    approve: str
    approver: Literal["other"]
    expires: str | float
    checks: Sequence[Mapping[str, Any]]
    fallback: Literal["keep"] | Mapping[str, Any]
    cache: str | float | Literal[False]


def key_of(pin: str, options: Mapping[str, Any]) -> str:
    """Return what ties a `use` that runs to the one that was read from the source."""
    return json.dumps([pin, options], sort_keys=True, default=repr)


def use(pin: str, /, **options: Unpack[UseOptions]) -> Callable[..., Coroutine[Any, Any, Json]]:
    """Return an async function that calls a pinned skill. It takes the inputs by name, and gives the outputs.

    In a flow or a skill, the pin and the options are literals, and each call is a step of the run. The options are
    those of a step: `retry`, `timeout`, `at_most_once`, `approve`, `expires`, `checks`, `fallback` and `cache`.
    With `project`, it works in any program, and each call is a run of that project.
    """
    written: Json = dict(options)
    project = written.pop("project", None)
    key = key_of(pin, written)

    async def call(*positional: Any, **inputs: Any) -> Json:
        if positional:
            raise TypeError(f"{pin} takes its inputs by name")
        if project:
            outputs: Json = await project._run_use(pin, written, inputs)
            return outputs
        context = current_context.get()
        if not context:
            remedy = "Run the flow with `skillpin run` or `Project.run`, or give `use` a `project=`"
            raise SkillError(f"{pin} was called outside any run. {remedy}", "not-required", retry=False)
        return await context._use(key, inputs)

    return call


@overload
def flow(function: Function, /) -> Function: ...
@overload
def flow(
    *,
    name: str = ...,
    description: str = ...,
    timeout: str | float = ...,
    budget: Mapping[str, int] = ...,
    examples: Sequence[Mapping[str, Any]] = ...,
    on: Mapping[str, Any] = ...,
    **other_keys: Any,
) -> Callable[[Function], Function]: ...
def flow(function: Any = None, /, **keys: Any) -> Any:
    """Mark the async function that makes its file a flow, and return it unchanged.

    The flow's inputs and outputs come from the annotations, as for `skill`. The arguments are keys of a flow file,
    written as literals.
    """
    if callable(function):
        return function
    return lambda marked: marked
