"""Runs the `examples` of skills and flows as tests, and says how a result differs from the expected one."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

import skillpin
from skillpin_plugins.sdk.files import describe_file
from skillpin_plugins.sdk.terminal import display_path

if TYPE_CHECKING:
    from skillpin.state import Error
    from skillpin_plugins.sdk.recordings import Recorder

Status = Literal["passed", "failed", "refused"]
OnFailure = Callable[["skillpin.RunError"], object]

_STATUSES: tuple[Status, ...] = ("passed", "failed", "refused")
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

    async def run(
        self, project: skillpin.Project, recorder: Recorder, *, on_failure: OnFailure | None = None
    ) -> list[str]:
        """Run the example, and return its problems: none if it passes. `recorder` is one of the project's plugins.

        Raises:
            CheckError: Its flow, its skill or its recording is refused.
        """
        example = self.example
        flow = project.flow(self.flow.path or self.flow.name)
        with recorder.tape_for(self.file, example, self.flow.skill) as tape:
            _, problems = await try_example(project, flow, example, folder=self.file.parent, on_failure=on_failure)
        if not tape:
            return problems
        if recorder.is_recording:
            recorder.save(self.file, self.flow, example, tape, has_passed=not problems)
        elif tape.problems:
            return [f"{tape.problems[0]}. Renew it with `skillpin test --record {display_path(self.file)}`."]
        return tape.problems or problems


class ExampleLike(Protocol):
    """What `skillpin.Example` and a case of a data set have in common."""

    @property
    def inputs(self) -> dict[str, Any]:
        """Its `with`."""

    @property
    def outputs(self) -> dict[str, Any]:
        """The outputs to expect, which may be partial."""

    @property
    def error(self) -> str | None:
        """The error code to expect instead."""

    @property
    def mock(self) -> dict[str, Any]:
        """What is not to run."""

    @property
    def answers(self) -> Any:
        """The answers to its questions."""


async def try_example(
    project: skillpin.Project,
    flow: skillpin.Flow,
    example: ExampleLike,
    *,
    folder: Path,
    allow_writes: bool = True,
    on_failure: OnFailure | None = None,
) -> tuple[skillpin.Run | None, list[str]]:
    """Run an example, and return the run with its problems. There is no run if its inputs were refused, as expected.

    The paths of its files count from `folder`. `on_failure` is given the error of a run that fails.

    Raises:
        CheckError: It cannot start.
    """
    try:
        run = await project.trial(
            flow,
            example.inputs,
            mock=example.mock,
            answers=example.answers,
            allow_writes=allow_writes,
            check=True,
            folder=folder,
        )
    except skillpin.RunError as error:
        run = error.run
        if on_failure:
            on_failure(error)
    except skillpin.CheckError as error:
        if example.error == "bad-input" and all(fault.code.endswith("-input") for fault in error.faults):
            return None, []
        raise
    if run.questions:
        return run, [
            f'step "{question["step"]}" asks: {question["question"]} Add its answer under `answers`.'
            for question in run.questions
        ]
    if run.error:
        return run, _error_problems(run.error, expected_code=example.error)
    if example.error:
        return run, [f"expected the error {example.error}, got {_format_value(run.outputs)}"]
    return run, mismatches(example.outputs, run.outputs, folder)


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


async def run_examples(project: skillpin.Project, targets: Iterable[str | Path], recorder: Recorder) -> Results:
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
                problems = await case.run(project, recorder)
            except skillpin.CheckError as error:
                results.add_refused([case], error)
            else:
                results.add(case, "failed" if problems else "passed", problems)
    return results


def mismatches(expected: Any, actual: Any, folder: Path = Path()) -> list[str]:
    """Return a line for each place where the outputs are not the expected ones, which may leave out fields.

    For a file, a text is expected to be the path from `folder` of one with the same bytes.
    """
    lines = []
    for difference in skillpin.compare(expected, actual, partial=True):
        if isinstance(difference.old, str) and isinstance(difference.new, skillpin.File):
            if problem := _file_problem(folder / difference.old, difference.new):
                lines.append(f"{difference.path}: {problem}")
            continue
        wanted = "nothing" if difference.change == "added" else _format_value(difference.old)
        given = "nothing" if difference.change == "removed" else _format_value(difference.new)
        lines.append(f"{difference.path}: expected {wanted}, got {given}")
    return lines


def _file_problem(expected: Path, actual: skillpin.File) -> str | None:
    try:
        with expected.open("rb") as stream:
            is_same = hashlib.file_digest(stream, "sha256").hexdigest() == actual.sha256
    except (OSError, ValueError) as error:
        return f"cannot read the expected file {display_path(expected)}: {getattr(error, 'strerror', error)}"
    return None if is_same else f"expected the bytes of {display_path(expected)}, got others: {describe_file(actual)}"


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
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    return text[: _MAX_VALUE_LENGTH - 1] + "…"
