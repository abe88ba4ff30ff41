"""Checks every case of a data set against the targets, before anything runs."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import skillpin
from skillpin_plugins.evals.cases import Case, DataSet, Json, choices
from skillpin_plugins.sdk.files import as_path_schema

_MAX_SHOWN = 200  # Characters of a validator's message, which quotes the value.


def check_cases(data_set: DataSet, flows: Sequence[skillpin.Flow], *, has_judge: bool, allow_writes: bool) -> None:
    """Raise `CheckError` for the bad lines, and for what would write.

    A line is bad if it fits none of the flows. One that fits only some simply fails on the others.
    """
    contracts = [_Contract(flow) for flow in flows]
    for case in data_set.cases:
        faults = min((list(contract.faults(case)) for contract in contracts), key=len)
        for key, value in case.mock.items():
            fewest = min((flow.check_mock({key: value}) for flow in flows), key=len)
            faults += fewest
        if not case.has_expectation and not has_judge:
            hint = "Give its `outputs` or its `error`, or grade the results with --judge."
            faults.append(skillpin.Fault("bad-example", "the case expects nothing, so any result would pass", hint))
        for fault in faults:
            data_set.refuse(case.line, fault.code, fault.message, fault.hint)
    data_set.raise_errors()
    if not allow_writes:
        for flow in flows:
            _check_writes(data_set, flow)
        data_set.raise_errors()


def mock_for(flow: skillpin.Flow, case: Case) -> Json:
    """Return the case's mocks, without those of steps and skills that only another target has."""
    return {key: value for key, value in case.mock.items() if not flow.check_mock({key: {}})}


def _check_writes(data_set: DataSet, flow: skillpin.Flow) -> None:
    """Refuse a write that no case mocks, and a case without a mock for a write that it is sure to reach.

    What is left depends on the data, and is stopped when it is reached.
    """
    all_keys = {key for case in data_set.cases for key in case.mock}
    if never_mocked := _unmocked_writes(flow, frozenset(all_keys)):
        for fault in never_mocked:
            data_set.refuse(None, fault.code, fault.message, _with_flag(fault.hint))
        return
    first_lines: dict[frozenset[str], int] = {}
    for case in data_set.cases:
        if not case.error:  # A failure may come before the write.
            first_lines.setdefault(frozenset(case.mock), case.line)
    for keys, line in first_lines.items():
        for fault in _unmocked_writes(flow, keys):
            if fault.severity == "error":
                data_set.refuse(line, fault.code, fault.message, _with_flag(fault.hint))


def _with_flag(hint: str) -> str:
    """Return the core's hint in the words of the command line."""
    return hint.replace("or allow writes", "or add --allow-writes")


def _unmocked_writes(flow: skillpin.Flow, keys: frozenset[str]) -> list[skillpin.Fault]:
    faults = flow.check_mock({key: {} for key in keys}, allow_writes=False)
    return [fault for fault in faults if fault.code == "unmocked-write"]


class _Contract:
    """What one flow takes and gives."""

    def __init__(self, flow: skillpin.Flow) -> None:
        self._flow = flow
        self._inputs = {name: _validator(flow.inputs.field(name)) for name in flow.inputs.names}
        self._outputs = {name: _validator(schema) for name, schema in flow.outputs.items()}

    def faults(self, case: Case) -> Iterator[skillpin.Fault]:
        """Yield what keeps a case from fitting the flow."""
        if case.error != "bad-input":
            yield from self._field_faults("input", case.inputs, self._inputs)
            for name in self._flow.inputs.required:
                if name not in case.inputs:
                    hint = f"Give {self._flow.inputs.describe(name)}."
                    yield skillpin.Fault("missing-input", f'the input "{name}" is missing', hint)
            yield from self._missing_files(case)
        yield from self._field_faults("output", case.outputs, self._outputs)

    def _missing_files(self, case: Case) -> Iterator[skillpin.Fault]:
        given: list[Any] = []
        self._flow.inputs.replace_files(case.inputs, lambda value, _: given.append(value))
        for path in given:
            if isinstance(path, str) and not os.path.isfile(case.folder / path):
                hint = "A path counts from the folder of the data set."
                yield skillpin.Fault("bad-example", f'there is no file "{path}"', hint)

    def _field_faults(self, side: str, values: Json, validators: dict[str, Any]) -> Iterator[skillpin.Fault]:
        for name, value in values.items():
            if name not in validators:
                code = "unknown-input" if side == "input" else "unknown-output"
                hint = choices(f"The {side}s are", name, list(validators))
                yield skillpin.Fault(code, f'{self._flow.name} has no {side} "{name}"', hint)
                continue
            try:
                json.dumps(value, ensure_ascii=False).encode()
                errors = list(validators[name].iter_errors(value))
            except (ValueError, RecursionError):
                yield skillpin.Fault(
                    "not-json", f'{side} "{name}" is not valid Unicode, or nests too deeply', "Mend it."
                )
                continue
            misfit = next((error for error in errors if side == "input" or not _is_only_partial(error)), None)
            if misfit:
                path = ".".join(map(str, [name, *misfit.instance_path]))
                message = f'{side} "{path}" does not fit {self._flow.name}: {misfit.message:.{_MAX_SHOWN}}'
                yield skillpin.Fault("bad-example", message, "Change the case, or the contract.")


def _validator(schema: Json) -> Any:
    return skillpin.compile_schema(as_path_schema(schema))


def _is_only_partial(error: Any) -> bool:
    """Return whether a validation error comes only of fields that are left out, as expected outputs may."""
    if error.schema_path[-1:] == ["required"]:
        return True
    branches = getattr(error.kind, "context", ())  # Of `anyOf` and `oneOf`: the errors of each alternative.
    return any(all(map(_is_only_partial, branch)) for branch in branches)
