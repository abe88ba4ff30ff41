"""From a file and a name to a `Function`, here or in a worker. What goes wrong is said in plain data."""

import inspect
import os
import traceback
from collections.abc import Callable
from difflib import get_close_matches
from types import ModuleType
from typing import Any

from skillpin_plugins.python.function import Function

__tracebackhide__ = True


class LoadError(Exception):
    """`facts` has a `code`, a `message` and a `hint`; if it is in the pack's code also a `file` and a `line`."""

    def __init__(self, **facts: Any) -> None:
        super().__init__(facts["message"])
        self.facts = facts


def load_function(load: Callable[[str], ModuleType], shown: str, file: str, name: str) -> Function:
    """`load` imports a file of the pack. Tracebacks show the pack in the folder `shown`."""
    try:
        module = load(file)
    except (Exception, SystemExit) as error:
        raise _import_error(error, shown + os.sep, file) from None
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        known = [
            key
            for key, value in vars(module).items()
            if inspect.isfunction(value) and value.__module__ == module.__name__
        ]
        hint = f"It defines: {', '.join(known) or 'no function'}."
        hint += "".join(f' Did you mean "{guess}"?' for guess in get_close_matches(name, known, n=1))
        raise LoadError(code="missing-function", message=f'{file} has no function "{name}"', hint=hint)
    try:
        return Function(found)
    except (TypeError, ValueError) as error:
        message = f'the signature of "{name}" cannot be read: {error}'
        raise LoadError(code="missing-function", message=message, hint="Wrap it in a plain function.") from None


def _import_error(error: BaseException, prefix: str, file: str) -> LoadError:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    code, hint = "import-failed", "Code at the top of a module runs on import. Mend it, or move it into the function."
    cause = (
        f"it calls sys.exit({error.code!r})" if isinstance(error, SystemExit) else f"{type(error).__name__}: {error}"
    )
    if isinstance(error, SyntaxError) and error.filename and error.filename.startswith(prefix):
        places.append((error.filename, error.lineno))
        code, cause, hint = "python-syntax", f"{type(error).__name__}: {error.msg}", "Correct the Python here."
    inside = [
        (path.removeprefix(prefix).replace(os.sep, "/"), line) for path, line in places if path.startswith(prefix)
    ]
    where, line = inside[-1] if inside else (file, None)
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    return LoadError(code=code, message=cause, hint=hint, file=where, line=line, missing=missing)
