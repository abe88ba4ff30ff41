"""Loads a `python:` skill: imports its function from the snapshot, checks it, and makes it callable with JSON."""

import inspect
import os
import re
import secrets
import traceback
from collections.abc import Awaitable, Callable, Iterable
from difflib import get_close_matches
from types import ModuleType
from typing import Any, ClassVar

import skillpin
from skillpin_plugins.python.compare import Comparison
from skillpin_plugins.python.function import Function, shape_result
from skillpin_plugins.python.importer import Generation
from skillpin_plugins.python.sources import check_sources, fault_in, syntax_fault

__tracebackhide__ = True


class PythonKind(skillpin.Kind):
    key = "python"
    schema: ClassVar[dict[str, Any]] = {
        "type": "string",
        "description": "file.py:function, by a path from the skill's folder.",
    }

    def __init__(self) -> None:
        self._generations: dict[skillpin.Pack, Generation] = {}

    def check(self, pack: skillpin.Pack) -> Iterable[skillpin.Fault]:
        return check_sources(pack)

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        path, _, name = (part.strip() for part in skill.spec.rpartition(":"))
        if not path.endswith(".py") or not name:
            hint = "Write `python: file.py:function`."
            raise skillpin.CheckError(
                skill.fault("bad-value", f'"{skill.spec}" does not name a file and a function', hint)
            )
        file = skill.find(path)
        if file.count(".") > 1:
            raise skillpin.CheckError(
                skill.fault("bad-name", f'Python cannot import "{file}"', "Take the dots out of its name.")
            )
        function = _find(skill, self._import(skill, file), file, name)
        comparison = Comparison(skill, function.describe(skill.inputs.defaults), name, file)
        faults = comparison.faults()
        if any(fault.severity == "error" for fault in faults):
            raise skillpin.CheckError(faults)
        return skillpin.Implementation(_caller(function, comparison.shape, list(skill.outputs.names)), faults)

    def _import(self, skill: skillpin.Skill, file: str) -> ModuleType:
        pack = skill.pack
        if pack not in self._generations:
            alias = f"_pack_{pack.name.replace('-', '_')}_{pack.digest[3:11]}{secrets.token_hex(2)}"
            shown = pack.source.folder if pack.source.origin == "working" else pack.folder
            self._generations[pack] = Generation(alias, str(pack.folder), pack.source.package, str(shown)).install()
            self._generations[pack].share(str(pack.scratch))
            pack.on_close(lambda: self._generations.pop(pack).unload())
        try:
            return self._generations[pack].load(file)
        except (Exception, SystemExit) as error:
            raise skillpin.CheckError(_import_fault(pack, self._generations[pack], file, error)) from None


def _import_fault(pack: skillpin.Pack, generation: Generation, file: str, error: BaseException) -> skillpin.Fault:
    def in_pack(path: str | None) -> str | None:
        name = (path or "").removeprefix(generation.shown + os.sep).replace(os.sep, "/")
        return name if name in pack.files else None

    if isinstance(error, SyntaxError) and (broken := in_pack(error.filename)):
        return syntax_fault(pack, broken, error)
    frames = [(in_pack(frame.filename), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    where, line = next(((name, line) for name, line in reversed(frames) if name), (file, None))
    cause = (
        f"it calls sys.exit({error.code!r})" if isinstance(error, SystemExit) else f"{type(error).__name__}: {error}"
    )
    cause = re.sub(generation.alias, pack.source.package or pack.name, cause)
    hint = "Code at the top of a module runs on import. Mend it, or move it into the function."
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith(generation.alias):
        hint = f"Install the library that provides it, as in `pip install {error.name.partition('.')[0]}`."
        if any(name.rpartition("/")[2] == f"{error.name}.py" for name in pack.files):
            hint = f"It is a file of this pack: write `from . import {error.name}`, or `from ..` for the folder above."
    return fault_in(pack, where, line, "import-failed", f'pack "{pack.name}" cannot be imported: {cause}', hint)


def _find(skill: skillpin.Skill, module: ModuleType, file: str, name: str) -> Function:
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
        raise skillpin.CheckError(skill.fault("missing-function", f'{file} has no function "{name}"', hint))
    try:
        return Function(found)
    except (TypeError, ValueError) as error:
        message = f'the signature of "{name}" cannot be read: {error}'
        raise skillpin.CheckError(skill.fault("missing-function", message, "Wrap it in a plain function.")) from None


def _caller(function: Function, shape: str, outputs: list[str]) -> Callable[[dict[str, Any], skillpin.Context], Any]:
    target, arguments = function.function, function.arguments

    async def finish(result: Awaitable[Any]) -> Any:
        return shape_result(await result, shape, outputs)

    async def call_async(inputs: dict[str, Any], context: skillpin.Context) -> Any:
        return shape_result(await target(**arguments(inputs, context)), shape, outputs)

    def call(inputs: dict[str, Any], context: skillpin.Context) -> Any:
        result = target(**arguments(inputs, context))
        if inspect.isgenerator(result):
            result = list(result)
        # A plain decorator around an async function hands back its coroutine.
        return finish(result) if inspect.isawaitable(result) else shape_result(result, shape, outputs)

    return call_async if function.is_async else call
