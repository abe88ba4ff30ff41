"""Imports a skill's function, in this process or in a worker, and reports a failure as plain data."""

import inspect
import os
import traceback
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from types import ModuleType
from typing import Any, NamedTuple

from skillpin_plugins.python.error_codes import find_classes
from skillpin_plugins.python.function import Function
from skillpin_plugins.python.tool_objects import NeedsHostError, is_tool_object, read_tool

__tracebackhide__ = True


class LoadFailure(NamedTuple):
    """Why a function cannot be loaded. A worker sends this as JSON.

    Attributes:
        code: The code of the fault.
        message: The cause.
        hint: The remedy.
        file: The path in the pack where importing failed, if it did.
        line: The line in that file.
        missing_module: The module that was not found, if that was the cause.
    """

    code: str
    message: str
    hint: str
    file: str | None = None
    line: int | None = None
    missing_module: str | None = None


class LoadError(Exception):
    """A function cannot be loaded."""

    def __init__(self, failure: LoadFailure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def load_function(
    load: Callable[[str], ModuleType],
    display_folder: str,
    file: str,
    name: str,
    errors: Mapping[str, str] | None = None,
) -> Function:
    """Import a file of a pack and return its function `name`. Raises `LoadError`.

    Args:
        load: Imports a file, given its path in the pack.
        display_folder: The folder in which tracebacks show the pack.
        file: The path of the file in the pack.
        name: The function's name, which may have dots.
        errors: The codes of exceptions, by the names that the file has for their classes.
    """
    try:
        module = load(file)
    except (Exception, SystemExit) as error:
        raise LoadError(_import_failure(error, display_folder + os.sep, file)) from None
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    is_tool = is_tool_object(found)
    if not is_tool and not callable(found):
        raise LoadError(_missing_function(module, file, name))
    try:
        function = read_tool(found) if is_tool else Function(found)
    except NeedsHostError as error:
        hint = "Write a function that supplies it and calls the tool, and name that one."
        raise LoadError(LoadFailure("missing-function", f'the tool "{name}" needs {error}', hint)) from None
    except (TypeError, ValueError) as error:
        message = f'the signature of "{name}" cannot be read: {error}'
        raise LoadError(LoadFailure("missing-function", message, "Wrap it in a plain function.")) from None
    if failure := _resource_as_default(function, file):
        raise LoadError(failure)
    try:
        function.error_codes = find_classes(module, errors or {})
    except LookupError as error:
        message = f'"{error.args[0]}" under `errors` is no subclass of Exception'
        raise LoadError(LoadFailure("bad-value", message, "Name the class of an exception.")) from None
    return function


def _resource_as_default(function: Function, file: str) -> LoadFailure | None:
    """Find `db=database` or `db=Depends(database)`, which would get that object and never the resource."""
    for name, parameter in function.parameters.items():
        candidates = (parameter.default, inspect.getattr_static(parameter.default, "dependency", None))
        for candidate in filter(inspect.isfunction, candidates):
            if hasattr(candidate, "__skillpin_resource__"):
                resource = candidate.__name__
                message = f'the resource "{resource}" is the default of "{name}", where nothing opens it'
                hint = f"Name it in the annotation: `{name}: Annotated[Type, {resource}]`."
                code = getattr(inspect.unwrap(function.function), "__code__", None)
                return LoadFailure("bad-resource", message, hint, file, getattr(code, "co_firstlineno", None))
    return None


def _missing_function(module: ModuleType, file: str, name: str) -> LoadFailure:
    defined = [
        key
        for key, value in vars(module).items()
        if (inspect.isfunction(value) and value.__module__ == module.__name__) or is_tool_object(value)
    ]
    hint = f"It defines: {', '.join(defined) or 'no function'}."
    guesses = get_close_matches(name, defined, n=1)
    if guesses:
        hint += f' Did you mean "{guesses[0]}"?'
    return LoadFailure("missing-function", f'{file} has no function "{name}"', hint)


def _import_failure(error: BaseException, prefix: str, file: str) -> LoadFailure:
    """Describe an error at the innermost place that lies in the pack. The paths of its files start with `prefix`."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    code = "import-failed"
    message = f"{type(error).__name__}: {error}"
    hint = "Code at the top of a module runs on import. Mend it, or move it into the function."
    if isinstance(error, SystemExit):
        message = f"it calls sys.exit({error.code!r})"
    elif isinstance(error, NameError):
        hint = "Check the name's spelling, and that it is imported or defined above this line."
    elif isinstance(error, SyntaxError) and error.filename and error.filename.startswith(prefix):
        places.append((error.filename, error.lineno))
        code = "python-syntax"
        message = f"{type(error).__name__}: {error.msg}"
        hint = "Correct the Python here."
    missing_module = error.name if isinstance(error, ModuleNotFoundError) else None
    failure = LoadFailure(code, message, hint, file=file, missing_module=missing_module)
    for path, line in reversed(places):
        if path.startswith(prefix):
            return failure._replace(file=path.removeprefix(prefix).replace(os.sep, "/"), line=line)
    return failure
