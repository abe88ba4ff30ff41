"""An example as a test: running it, and how its result differs from what it expects."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import skillpin

_MISSING = object()


@dataclass(frozen=True)
class Case:
    flow: skillpin.Flow
    index: int

    @property
    def name(self) -> str:
        return self.flow.examples[self.index].name or f"example {self.index + 1}"

    @property
    def file(self) -> Path:
        skill = self.flow.skill
        return skill.pack.source.folder / skill.file if skill else Path(self.flow.path or "")

    @property
    def line(self) -> int:
        return self.flow.examples[self.index].line

    async def problems(self, project: skillpin.Project) -> list[str]:
        """Empty if the example holds. Raises `CheckError` if its flow or skill is refused."""
        example, flow = self.flow.examples[self.index], project.flow(self.flow.path or self.flow.name)
        try:
            run = await project.trial(flow, example.inputs, mock=example.mock, answers=example.answers)
        except skillpin.CheckError as error:
            if example.error == "bad-input" and all(fault.code.endswith("-input") for fault in error.faults):
                return []
            raise
        if run.questions:
            return [
                f'step "{each["step"]}" asks: {each["question"]} Add its answer under `answers`.'
                for each in run.questions
            ]
        if run.error and run.error["code"] != example.error:
            wanted = f"the error {example.error}" if example.error else "success"
            trace = run.error["data"].get("traceback", "") if isinstance(run.error["data"], dict) else ""
            return [
                f"expected {wanted}, got the error {run.error['code']}: {run.error['message']}",
                *str(trace).splitlines(),
            ]
        if example.error:
            return [] if run.error else [f"expected the error {example.error}, got {_shown(run.outputs)}"]
        return list(differences(example.outputs, run.outputs, ""))


def cases_of(flow: skillpin.Flow) -> list[Case]:
    return [Case(flow, index) for index in range(len(flow.examples))]


def differences(expected: Any, actual: Any, path: str) -> Iterator[str]:
    """An expected object may leave fields out, at any depth. An empty one below the top means just that."""
    if isinstance(expected, dict) and isinstance(actual, dict) and (expected or not path):
        for key, part in expected.items():
            yield from differences(part, actual.get(key, _MISSING), f"{path}.{key}".removeprefix("."))
    elif isinstance(expected, list) and isinstance(actual, list):
        for index in range(max(len(expected), len(actual))):
            pair = [side[index] if index < len(side) else _MISSING for side in (expected, actual)]
            yield from differences(pair[0], pair[1], f"{path}[{index}]")
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield f"{path}: expected {_shown(expected)}, got {_shown(actual)}"


def _shown(value: Any) -> str:
    text = "nothing" if value is _MISSING else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 500 else text[:499] + "…"
