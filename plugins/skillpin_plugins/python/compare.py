"""The definition check: skill.yaml against what `Function.describe` says of the function."""

import json
import os
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, Literal

import skillpin
from skillpin_plugins.python.contract import field_yaml, fields_of

Json = dict[str, Any]
_STRUCTURE = {"type", "enum", "required", "additionalProperties", "format"}
_DEFINE_IT = "Correct it. Each name in it must be imported or defined at the top of its module, from what is installed."


class Comparison:
    """`shape` ends as how the result fills the outputs: "value" (the only one), or else by name."""

    def __init__(self, skill: skillpin.Skill, function: Json, name: str, file: str) -> None:
        self.shape: str = function["result"]["shape"]
        self._skill = skill
        self._function = function
        path = function["file"] or str(skill.pack.source.folder / file)
        path = os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path
        self._where = f"{name}() in {path}" + (f":{function['line']}" if function["line"] else "")

    def faults(self) -> list[skillpin.Fault]:
        return [*self._inputs(), *self._outputs()]

    def _fault(self, code: str, message: str, hint: str, *at: str, warn: bool = False) -> skillpin.Fault:
        return self._skill.fault(code, message, hint, at, "warning" if warn else "error")

    def _inputs(self) -> Iterator[skillpin.Fault]:
        inputs, rest = self._skill.inputs, self._function["rest"]
        parameters = _by_input_name(self._function["parameters"], inputs.names)
        spare = [name for name in parameters if name not in inputs.names]
        for name in inputs.names:
            if name in parameters:
                yield from self._input(name, parameters[name])
            elif rest is not None:
                yield from self._input_type(name, rest)
            else:
                hint = f"It takes: {', '.join(parameters) or 'nothing'}. {_remedy(name, spare)}"
                yield self._fault(
                    "unknown-parameter", f'input "{name}" is no parameter of {self._where}', hint, "inputs", name
                )
        for name in spare:
            is_needed = "default" not in parameters[name]
            if is_needed and self._function["may_inject"]:
                continue
            if is_needed or not name.startswith("_"):
                message = f'{self._where} {"needs" if is_needed else "also takes"} "{name}", which is not an input'
                hint = f"Add under inputs: {field_yaml(name, parameters[name])}"
                yield self._fault("missing-input", message, hint, "inputs", warn=not is_needed)

    def _input(self, name: str, parameter: Json) -> Iterator[skillpin.Fault]:
        inputs, at, fits = self._skill.inputs, ("inputs", name), f"This would fit: {field_yaml(name, parameter)}"
        if parameter["by_position"]:
            yield self._fault(
                "positional-only", f'{self._where} takes "{name}" by position only', "Remove the `/`.", *at
            )
        yield from self._input_type(name, parameter, fits)
        if (
            name in inputs.defaults
            and parameter.get("default", "Ellipsis") != "Ellipsis"
            and not parameter.get("same_default")
        ):
            stated = json.dumps(inputs.defaults[name], ensure_ascii=False)
            message = f'input "{name}" defaults to {stated}, but to {parameter["default"]} in {self._where}'
            yield self._fault("default-mismatch", message, fits, *at, "default")
        elif (name in inputs.required) == ("default" in parameter):
            here, there = ("required", "has a default") if name in inputs.required else ("optional", "has no default")
            is_harmless = name in inputs.required or name in inputs.defaults
            message = f'input "{name}" is {here}, but {there} in {self._where}'
            yield self._fault("required-mismatch", message, fits, *at, warn=is_harmless)

    def _input_type(self, name: str, parameter: Json, fits: str = "") -> Iterator[skillpin.Fault]:
        at = ("inputs", name)
        if cause := parameter["unresolved"]:
            message = f'input "{name}" arrives as plain JSON: its annotation in {self._where} cannot be read: {cause}'
            yield self._fault("unresolved-annotation", message, _DEFINE_IT, *at, warn=True)
        elif parameter["schema"] is None:
            message = f'input "{name}" arrives as plain JSON: it cannot be converted to its annotation in {self._where}'
            yield self._fault("type-mismatch", message, "Annotate it with a type that pydantic knows.", *at, warn=True)
        else:
            yield from self._types("input", name, parameter["schema"], fits, parameter["is_lenient"])

    def _outputs(self) -> Iterator[skillpin.Fault]:
        outputs, result = self._skill.outputs, self._function["result"]
        returns = result["schema"]
        if cause := result["unresolved"]:
            message = f"the return annotation of {self._where} cannot be read, so it is ignored: {cause}"
            yield self._fault("unresolved-annotation", message, _DEFINE_IT, "outputs", warn=True)
        fields = fields_of(returns) if self.shape == "fields" else None
        is_nullable = {"type": "null"} in returns.get("anyOf", ())
        if fields is not None and is_nullable and len(outputs.names) == 1 and outputs.names[0] not in fields:
            self.shape = "value"
        if self.shape == "nothing" and len(outputs.names) == 1 and outputs.required:
            self.shape = "value"
        if self.shape == "value" and len(outputs.names) == 1:
            fits = f"This would fit: {field_yaml(outputs.names[0], {'schema': returns})}"
            yield from self._types("output", outputs.names[0], returns, fits, result["is_lenient"])
        elif self.shape == "value" or (self.shape == "nothing" and outputs.required):
            gives = "one value" if self.shape == "value" else "nothing"
            message = f"{self._where} returns {gives}, but the skill has {len(outputs.names)} outputs"
            hint = "Declare exactly one output, or return a TypedDict, a dataclass or a model with a field for each."
            yield self._fault("output-count", message, hint, "outputs")
        elif fields is not None:
            if is_nullable and outputs.required:
                message = f"{self._where} may return None, but the skill has required outputs"
                yield self._fault(
                    "required-mismatch", message, "Raise an error instead, or make them optional.", "outputs"
                )
            yield from self._fields(fields)

    def _fields(self, fields: Json) -> Iterator[skillpin.Fault]:
        outputs = self._skill.outputs
        spare = [name for name in fields if name not in outputs.names]
        for name in outputs.names:
            if name not in fields:
                hint = f"It returns: {', '.join(fields) or 'nothing'}. {_remedy(name, spare)}"
                yield self._fault(
                    "unknown-output", f'output "{name}" is not returned by {self._where}', hint, "outputs", name
                )
                continue
            fits = f"This would fit: {field_yaml(name, fields[name])}"
            yield from self._types("output", name, fields[name]["schema"], fits, self._function["result"]["is_lenient"])
            if name in outputs.required and fields[name].get("optional"):
                message = f'output "{name}" is required, but {self._where} may leave it out'
                yield self._fault("required-mismatch", message, fits, "outputs", name)
        for name in spare:
            message = f'{self._where} also returns "{name}", which is not an output and will be dropped'
            yield self._fault(
                "missing-output", message, f"Add under outputs: {field_yaml(name, fields[name])}", "outputs", warn=True
            )

    def _types(
        self, side: Literal["input", "output"], name: str, python: Json, hint: str, is_lenient: bool
    ) -> Iterator[skillpin.Fault]:
        """Inputs go from the contract to Python, and outputs the other way."""
        stated = (self._skill.inputs if side == "input" else self._skill.outputs).field(name)
        try:
            found = skillpin.misfits(stated, python) if side == "input" else skillpin.misfits(python, stated)
        except ValueError:  # Such as a pattern that only Python can read. The run still validates.
            return
        for misfit in found:
            # A contract may promise more than an annotation says, as bounds do: the run then holds the code to it.
            is_shown = misfit.rule != "schema" and (side == "input" or misfit.rule in _STRUCTURE)
            is_error = misfit.extent == "always" or (misfit.extent == "sometimes" and is_shown)
            is_doubt = (
                side == "input"
                and misfit.extent == "unstated"
                and (misfit.rule == "enum" or misfit.given == "optional")
            )
            if is_lenient and misfit.extent == "sometimes":
                is_error, is_doubt = False, is_error
            if is_error or is_doubt:
                here, there = (misfit.given, misfit.wanted) if side == "input" else (misfit.wanted, misfit.given)
                message = f'{side} "{name}{misfit.path}" is {here}, but {there} in {self._where}'
                yield self._fault(
                    "type-mismatch", message, hint or "Make them agree.", f"{side}s", name, warn=not is_error
                )


def _by_input_name(parameters: Json, inputs: tuple[str, ...]) -> Json:
    """The parameters, each under the name that the contract uses for it: its own or an alias."""
    found = {}
    for name, parameter in parameters.items():
        aliases = [alias for alias in parameter["aliases"] if alias not in parameters]
        used = [each for each in (name, *aliases) if each in inputs]
        found[(used or aliases or [name])[0]] = parameter
    return found


def _remedy(name: str, spare: list[str]) -> str:
    """If one of the spare names is what `name` was renamed to, that one is no longer spare."""
    for guess in get_close_matches(name, spare, n=1):
        spare.remove(guess)
        return f'Did you mean "{guess}"?'
    return "Add it there, or remove it here."
