"""Runs the `examples` of skills and flows as tests, and says how a result differs from the expected one."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import skillpin
from skillpin_plugins.sdk.terminal import display_path

if TYPE_CHECKING:
    from skillpin.state import Error

Status = Literal["passed", "failed", "refused"]

_STATUSES: tuple[Status, ...] = ("passed", "failed", "refused")
_MISSING = object()
_MAX_VALUE_LENGTH = 500


@dataclass(frozen=True)
class Case:
    """One example of a flow, or of a skill that is run alone."""

    flow: skillpin.Flow
    index: int

    @property
    def example(self) -> skillpin.Example:
        """The example as it is written."""
        return self.flow.examples[self.index]

    @property
    def name(self) -> str:
        """Its own name, or else one such as "example 2"."""
        return self.example.name or f"example {self.index + 1}"

    @property
    def file(self) -> Path:
        """The file that holds it."""
        skill = self.flow.skill
        if skill:
            return skill.pack.source.folder / skill.file
        return Path(self.flow.path or "")

    async def run(self, project: skillpin.Project) -> list[str]:
        """Run the example, and return its problems: none if it passes.

        Raises:
            CheckError: Its flow or its skill is refused.
        """
        example = self.example
        flow = project.flow(self.flow.path or self.flow.name)
        try:
            run = await project.trial(flow, example.inputs, mock=example.mock, answers=example.answers)
        except skillpin.CheckError as error:
            if example.error == "bad-input" and all(fault.code.endswith("-input") for fault in error.faults):
                return []
            raise
        if run.questions:
            return [
                f'step "{question["step"]}" asks: {question["question"]} Add its answer under `answers`.'
                for question in run.questions
            ]
        if run.error:
            return _error_problems(run.error, expected_code=example.error)
        if example.error:
            return [f"expected the error {example.error}, got {_format_value(run.outputs)}"]
        return list(differences(example.outputs, run.outputs, ""))


class CaseResult(TypedDict):
    """The result of one example, as `test --json` prints it."""

    target: str
    name: str
    file: str
    line: int
    status: Status
    problems: list[str]


@dataclass
class Results:
    """The results of some examples, and the faults for which any were refused."""

    cases: list[CaseResult] = field(default_factory=list)
    faults: list[skillpin.Fault] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """How many examples have each status."""
        return {status: sum(case["status"] == status for case in self.cases) for status in _STATUSES}

    def add(self, case: Case, status: Status, problems: list[str]) -> None:
        """Record the result of an example."""
        result: CaseResult = {
            "target": case.flow.name,
            "name": case.name,
            "file": display_path(case.file),
            "line": case.example.line,
            "status": status,
            "problems": problems,
        }
        self.cases.append(result)

    def add_refused(self, cases: Iterable[Case], error: skillpin.CheckError) -> None:
        """Record that examples could not be run, and why."""
        self.add_faults(error.faults)
        for case in cases:
            self.add(case, "refused", [fault.message for fault in error.faults if fault.severity == "error"])

    def add_faults(self, faults: Iterable[skillpin.Fault]) -> None:
        """Record those of the faults that are new."""
        self.faults += [fault for fault in faults if fault not in self.faults]

    def summary(self, *, always: Collection[str]) -> str:
        """Return a text such as "3 passed, 1 failed". A count of 0 is left out, unless its status is in `always`."""
        return ", ".join(f"{number} {status}" for status, number in self.counts.items() if number or status in always)

    def describe_failures(self) -> list[str]:
        """Return a text for each example that failed, with its place and its problems."""
        texts = []
        for case in self.cases:
            if case["status"] == "failed":
                heading = f"{case['file']}:{case['line']}: {case['target']}, {case['name']} failed"
                texts.append("\n  ".join([heading, *case["problems"]]))
        return texts


def cases_of(flow: skillpin.Flow) -> list[Case]:
    """Return a case for each example of the flow."""
    return [Case(flow, index) for index in range(len(flow.examples))]


async def run_examples(project: skillpin.Project, targets: Iterable[str | Path]) -> Results:
    """Run the examples of these pins and flows. One that is refused gives its faults, and holds no other back."""
    results = Results()
    for target in targets:
        try:
            cases = cases_of(project.flow(target))
        except skillpin.CheckError as error:
            results.add_refused(_unchecked_cases(project, target), error)
            continue
        for case in cases:
            try:
                problems = await case.run(project)
            except skillpin.CheckError as error:
                results.add_refused([case], error)
            else:
                results.add(case, "failed" if problems else "passed", problems)
    return results


def differences(expected: Any, actual: Any, path: str) -> Iterator[str]:
    """Yield a line for each place below `path` where the actual value is not the expected one.

    An expected object may leave out fields, at any depth. But an empty one below the top expects an empty object.
    """
    if isinstance(expected, dict) and isinstance(actual, dict) and (expected or not path):
        for key, expected_field in expected.items():
            yield from differences(expected_field, actual.get(key, _MISSING), f"{path}.{key}".removeprefix("."))
    elif isinstance(expected, list) and isinstance(actual, list):
        for index, (expected_item, actual_item) in enumerate(zip_longest(expected, actual, fillvalue=_MISSING)):
            yield from differences(expected_item, actual_item, f"{path}[{index}]")
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):  # To Python, True == 1.
        yield f"{path}: expected {_format_value(expected)}, got {_format_value(actual)}"


def _unchecked_cases(project: skillpin.Project, target: str | Path) -> list[Case]:
    """Return the cases of a target that has errors, if it can be read at all."""
    try:
        return cases_of(project.flow(target, check=False))
    except skillpin.CheckError:
        return []


def _error_problems(error: Error, *, expected_code: str | None) -> list[str]:
    if error["code"] == expected_code:
        return []
    expected = f"the error {expected_code}" if expected_code else "success"
    problems = [f"expected {expected}, got the error {error['code']}: {error['message']}"]
    if isinstance(error["data"], dict):
        problems += str(error["data"].get("traceback", "")).splitlines()
    return problems


def _format_value(value: Any) -> str:
    if value is _MISSING:
        return "nothing"
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    return text[: _MAX_VALUE_LENGTH - 1] + "…"
