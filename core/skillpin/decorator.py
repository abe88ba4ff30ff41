"""`@skill`, which marks a function as a skill.

It does nothing when it runs: `packs/declarations.py` reads its arguments from the source. Isolated workers import
this module, so it uses the standard library alone.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def skill(function: Function, /) -> Function: ...
@overload
def skill(
    version: str = ...,
    *,
    name: str = ...,
    description: str = ...,
    when: str = ...,
    effects: Literal["none", "reads", "writes"] = ...,
    errors: Mapping[type[Exception], str] = ...,
    retry: int | Mapping[str, Any] = ...,
    timeout: str | float = ...,
    at_most_once: bool = ...,
    approve: str = ...,
    approver: Literal["other"] = ...,
    expires: str | float = ...,
    cache: str | float | Literal[False] = ...,
    checks: Sequence[Mapping[str, Any]] = ...,
    examples: Sequence[Mapping[str, Any]] = ...,
    requires: str | Sequence[str] = ...,
    isolation: Literal["process"] = ...,
    concurrency: int = ...,
    deprecated: str = ...,
    inputs: Mapping[str, Any] = ...,
    outputs: Mapping[str, Any] = ...,
    **other_keys: Any,
) -> Callable[[Function], Function]: ...
def skill(version: Any = None, *_: Any, **keys: Any) -> Any:
    """Mark a function at the top of a module as a skill, and return it unchanged.

    The contract comes from its annotations, and the descriptions from its docstring. The arguments are the keys of
    skill.yaml, written as literals. `version` is by default the pack's, and `name` the function's. `errors` gives
    exceptions their error codes, as in `errors={KeyError: "NO_SKU"}`.
    """
    if version is None or isinstance(version, str | int | float):
        return lambda function: function
    return version  # It is used bare, on a function or on a tool object, which may not be callable.
