"""The decorator that makes a function a resource.

Isolated workers import this module too, so it may need nothing but the standard library.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

_Opener = TypeVar("_Opener", bound=Callable[..., Any])


@overload
def resource(function: _Opener, /, *, scope: Literal["pack", "step"] = "pack") -> _Opener: ...
@overload
def resource(*, scope: Literal["pack", "step"] = "pack") -> Callable[[_Opener], _Opener]: ...
def resource(function: Any = None, /, *, scope: Literal["pack", "step"] = "pack") -> Any:
    """Mark a function as one that opens something which skills need, such as a connection. It is returned unchanged.

    A skill, or another resource, gets what it gives through a parameter `Annotated[Type, function]`. It may be plain
    or async. If it is a generator, it yields once, and its remaining code closes the resource.

    Args:
        function: The function, if the decorator has no brackets.
        scope: With `pack` it opens at first use, is shared by all calls, and closes after the last run on its
            snapshot. With `step` it opens and closes around each attempt, on the thread that runs the skill.
    """
    if scope not in ("pack", "step"):
        raise ValueError(f'the scope of a resource is "pack" or "step", not {scope!r}')

    def mark(opener: Any) -> Any:
        if not callable(opener):
            raise TypeError(f'a resource is a function, not {opener!r}; write the scope as `scope="step"`')
        opener.__skillpin_resource__ = scope
        return opener

    return mark if function is None else mark(function)
