"""The definition check: compares a skill.yaml with the description of its function."""

import json
import os
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, Literal

import skillpin
from skillpin_plugins.python.contract import ResultField, fields_of, input_yaml, output_yaml
from skillpin_plugins.python.derivation import RESULT, is_one_output
from skillpin_plugins.python.description import FunctionDescription, ParameterDescription, Shape
from skillpin_plugins.python.files import with_files_for_bytes
from skillpin_plugins.sdk.files import has_file
from skillpin_plugins.sdk.schemas import inline

Json = dict[str, Any]
Side = Literal["input", "output"]
Severity = Literal["error", "warning"]

_STRUCTURAL_RULES = {"type", "enum", "required", "additionalProperties", "format"}
_DEFINE_IT = "Correct it. Each name in it must be imported or defined at the top of its module, from what is installed."


class Comparison:
    """Compares a skill's contract with its function, which is called `name` and is imported from `file`.

    Attributes:
        shape: How the function's result fills the skill's outputs.
        parameters: The function's parameters, each by the name of its input.
        result_fields: The fields of its result, if its annotation names them.
    """

    def __init__(self, skill: skillpin.Skill, function: FunctionDescription, name: str, file: str) -> None:
        self._skill = skill
        self._function = function
        self._result = function["result"]
        self.result_fields = fields_of(self._result["schema"]) if self._result["shape"] == "fields" else None
        self._may_return_none = {"type": "null"} in self._result["schema"].get("anyOf", ())
        self.parameters = _by_input_name(function["parameters"], skill.inputs.names)
        self.shape = self._decide_shape()
        path = function["file"] or str(skill.pack.source.folder / file)
        if path.startswith(os.getcwd() + os.sep):
            path = os.path.relpath(path)
        self._where = f"{name}() in {path}"  # How messages name the function.
        if function["line"]:
            self._where += f":{function['line']}"

    def faults(self) -> list[skillpin.Fault]:
        """Return every disagreement, those of the inputs first."""
        return [*self._check_inputs(), *self._check_outputs()]

    def is_disputed(self, side: Side, name: str) -> bool:
        """Return whether a parameter, or an output that the function fills, has a fault."""
        if side == "output":
            return any(self._check_output(name, self._field_for(name)))
        parameter = self.parameters[name]
        if name not in self._skill.inputs.names:
            return any(self._check_unmatched_parameter(name, parameter))
        return any(self._check_default(name, parameter, ""))

    def has_other_type(self, side: Side, name: str) -> bool:
        """Return whether a field's schema disagrees with its annotation."""
        schema = self._field_for(name).schema if side == "output" else self.parameters[name]["schema"]
        return bool(schema) and any(self._check_type(side, name, schema or {}, "", is_lenient=False))

    def _field_for(self, name: str) -> ResultField:
        fields = self.result_fields if self.shape == "fields" else None
        return fields[name] if fields else ResultField(self._result["schema"])

    def _decide_shape(self) -> Shape:
        """Return the annotation's shape, unless the skill's only output shows that the whole result is meant."""
        outputs = self._skill.outputs
        if self._skill.is_decorated and outputs.names == (RESULT,) and is_one_output(self._result):
            return "value"
        if len(outputs.names) == 1:
            fields = self.result_fields
            if fields is not None and self._may_return_none and outputs.names[0] not in fields:
                return "value"
            if self._result["shape"] == "nothing" and outputs.required:
                return "value"
        return self._result["shape"]

    def _check_inputs(self) -> Iterator[skillpin.Fault]:
        inputs = self._skill.inputs
        var_keyword = self._function["var_keyword"]
        parameters = self.parameters
        unmatched = [name for name in parameters if name not in inputs.names]
        for name in inputs.names:
            if name in parameters:
                yield from self._check_input(name, parameters[name])
            elif var_keyword is not None:
                yield from self._check_input_type(name, var_keyword, "Make them agree.")
            else:
                message = f'input "{name}" is no parameter of {self._where}'
                hint = f"It takes: {', '.join(parameters) or 'nothing'}. {_take_suggestion(name, unmatched)}"
                yield self._skill.fault("unknown-parameter", message, hint, at=("inputs", name))
        for name in unmatched:
            yield from self._check_unmatched_parameter(name, parameters[name])

    def _check_unmatched_parameter(self, name: str, parameter: ParameterDescription) -> Iterator[skillpin.Fault]:
        """Report a parameter that no input fills, unless a decorator may fill it or it is private."""
        severity: Severity
        if "default" not in parameter and not self._function["may_inject"]:
            message = f'{self._where} needs "{name}", which is not an input'
            severity = "error"
        elif "default" in parameter and not name.startswith("_"):
            message = f'{self._where} also takes "{name}", which is not an input'
            severity = "warning"
        else:
            return
        hint = f"Add under inputs: {input_yaml(name, parameter)}"
        if opener := parameter.get("unmarked_resource"):
            hint = f'Put `@skillpin.resource` above the function "{opener}".'
        yield self._skill.fault("missing-input", message, hint, at=("inputs",), severity=severity)

    def _check_input(self, name: str, parameter: ParameterDescription) -> Iterator[skillpin.Fault]:
        hint = f"This would fit: {input_yaml(name, parameter)}"
        if parameter["is_positional_only"]:
            message = f'{self._where} takes "{name}" by position only'
            yield self._skill.fault("positional-only", message, "Remove the `/`.", at=("inputs", name))
        yield from self._check_input_type(name, parameter, hint)
        yield from self._check_default(name, parameter, hint)

    def _check_default(self, name: str, parameter: ParameterDescription, hint: str) -> Iterator[skillpin.Fault]:
        inputs = self._skill.inputs
        at = ("inputs", name)
        has_default = "default" in parameter
        # A default of `...` only says that the parameter may be left out.
        has_default_value = has_default and parameter["default"] != repr(...)
        if name in inputs.defaults and has_default_value and not parameter.get("is_same_default"):
            stated = json.dumps(inputs.defaults[name], ensure_ascii=False)
            message = f'input "{name}" defaults to {stated}, but to {parameter["default"]} in {self._where}'
            yield self._skill.fault("default-mismatch", message, hint, at=(*at, "default"))
        elif name in inputs.required and has_default:
            message = f'input "{name}" is required, but has a default in {self._where}'
            yield self._skill.fault("required-mismatch", message, hint, at, severity="warning")
        elif name not in inputs.required and not has_default:
            message = f'input "{name}" is optional, but has no default in {self._where}'
            severity: Severity = "warning" if name in inputs.defaults else "error"
            yield self._skill.fault("required-mismatch", message, hint, at, severity=severity)

    def _check_input_type(self, name: str, parameter: ParameterDescription, hint: str) -> Iterator[skillpin.Fault]:
        at = ("inputs", name)
        cause = parameter["unresolved"]
        if cause:
            message = f'input "{name}" arrives as plain JSON: its annotation in {self._where} cannot be read: {cause}'
            yield self._skill.fault("unresolved-annotation", message, _DEFINE_IT, at, severity="warning")
        elif parameter["schema"] is None:
            message = f'input "{name}" arrives as plain JSON: it cannot be converted to its annotation in {self._where}'
            hint = "Annotate it with a type that pydantic knows."
            yield self._skill.fault("type-mismatch", message, hint, at, severity="warning")
        else:
            yield from self._check_type("input", name, parameter["schema"], hint, is_lenient=parameter["is_lenient"])

    def _check_outputs(self) -> Iterator[skillpin.Fault]:
        outputs = self._skill.outputs
        cause = self._result["unresolved"]
        if cause:
            message = f"the return annotation of {self._where} cannot be read, so it is ignored: {cause}"
            yield self._skill.fault("unresolved-annotation", message, _DEFINE_IT, at=("outputs",), severity="warning")
        if self.shape == "value" and len(outputs.names) == 1:
            yield from self._check_output(outputs.names[0], ResultField(self._result["schema"]))
        elif self.shape == "value" or (self.shape == "nothing" and outputs.required):
            returned = "one value" if self.shape == "value" else "nothing"
            message = f"{self._where} returns {returned}, but the skill has {len(outputs.names)} outputs"
            hint = "Declare exactly one output, or return a TypedDict, a dataclass or a model with a field for each."
            yield self._skill.fault("output-count", message, hint, at=("outputs",))
        elif self.result_fields is not None:
            yield from self._check_result_fields(self.result_fields)

    def _check_result_fields(self, fields: dict[str, ResultField]) -> Iterator[skillpin.Fault]:
        outputs = self._skill.outputs
        if self._may_return_none and outputs.required:
            message = f"{self._where} may return None, but the skill has required outputs"
            hint = "Raise an error instead, or make them optional."
            yield self._skill.fault("required-mismatch", message, hint, at=("outputs",))
        unmatched = [name for name in fields if name not in outputs.names]
        for name in outputs.names:
            if name in fields:
                yield from self._check_output(name, fields[name])
            else:
                message = f'output "{name}" is not returned by {self._where}'
                hint = f"It returns: {', '.join(fields) or 'nothing'}. {_take_suggestion(name, unmatched)}"
                yield self._skill.fault("unknown-output", message, hint, at=("outputs", name))
        for name in unmatched:
            message = f'{self._where} also returns "{name}", which is not an output and will be dropped'
            hint = f"Add under outputs: {output_yaml(name, fields[name])}"
            yield self._skill.fault("missing-output", message, hint, at=("outputs",), severity="warning")

    def _check_output(self, name: str, field: ResultField) -> Iterator[skillpin.Fault]:
        hint = f"This would fit: {output_yaml(name, field)}"
        yield from self._check_type("output", name, field.schema, hint, is_lenient=self._result["is_lenient"])
        if field.is_optional and name in self._skill.outputs.required:
            message = f'output "{name}" is required, but {self._where} may leave it out'
            yield self._skill.fault("required-mismatch", message, hint, at=("outputs", name))

    def _check_type(
        self, side: Side, name: str, annotated: Json, hint: str, *, is_lenient: bool
    ) -> Iterator[skillpin.Fault]:
        """Compare two schemas. An input must fit the annotation, and what the annotation allows must fit an output."""
        fields = self._skill.inputs if side == "input" else self._skill.outputs
        stated = fields.field(name)
        if fields.has_files and has_file(inline(stated)):
            annotated = with_files_for_bytes(annotated)
        try:
            misfits = skillpin.misfits(stated, annotated) if side == "input" else skillpin.misfits(annotated, stated)
        except ValueError:  # Such as a pattern that only Python can read. The run still validates.
            return
        for misfit in misfits:
            severity = _severity_of(misfit, side, is_lenient=is_lenient)
            if not severity:
                continue
            if side == "input":
                message = f'input "{name}{misfit.path}" is {misfit.given}, but {misfit.wanted} in {self._where}'
            else:
                message = f'output "{name}{misfit.path}" is {misfit.wanted}, but {misfit.given} in {self._where}'
            yield self._skill.fault("type-mismatch", message, hint, at=(f"{side}s", name), severity=severity)


def _severity_of(misfit: skillpin.Misfit, side: Side, *, is_lenient: bool) -> Severity | None:
    """Return how serious a misfit between a contract and an annotation is, or None if it is acceptable."""
    if misfit.extent == "always":
        return "error"
    if misfit.extent == "sometimes":
        # A contract may promise more of an output than an annotation says, as bounds do. The run then checks that.
        is_proven = misfit.rule != "schema" and (side == "input" or misfit.rule in _STRUCTURAL_RULES)
        if is_proven:
            return "warning" if is_lenient else "error"
    if misfit.extent == "unstated" and side == "input" and (misfit.rule == "enum" or misfit.given == "optional"):
        return "warning"
    return None


def _by_input_name(
    parameters: dict[str, ParameterDescription], inputs: tuple[str, ...]
) -> dict[str, ParameterDescription]:
    """Return the parameters, each under the name that the contract uses for it: its own or an alias."""
    renamed = {}
    for name, parameter in parameters.items():
        aliases = [alias for alias in parameter["aliases"] if alias not in parameters]
        in_contract = [candidate for candidate in (name, *aliases) if candidate in inputs]
        by_preference = [*in_contract, *aliases, name]
        renamed[by_preference[0]] = parameter
    return renamed


def _take_suggestion(name: str, unmatched: list[str]) -> str:
    """Return the remedy for an unknown name. A similar name is removed from `unmatched`, so it is reported once."""
    guesses = get_close_matches(name, unmatched, n=1)
    if not guesses:
        return "Add it there, or remove it here."
    unmatched.remove(guesses[0])
    return f'Did you mean "{guesses[0]}"?'
