"""Turns an example's `mock` and `answers` into what a trial run needs."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any

from skillpin.context import Paused
from skillpin.errors import CheckError, SkillError
from skillpin.execution.example_files import ExampleFiles
from skillpin.execution.ownership import validate_answer
from skillpin.flows.flow import Flow
from skillpin.flows.mocks import StepPath, is_skill_key, unmocked_step, unmocked_write
from skillpin.flows.plan import PlannedStep
from skillpin.packs.effects import Effects, may_write
from skillpin.records import Json
from skillpin.state import QuestionText


class Mocks:
    """Gives the results that stand in for a trial's steps. Creating it raises `CheckError` for an unknown key."""

    def __init__(
        self, flow: Flow, mock: Mapping[str, Any], *, allow_writes: bool = True, files: ExampleFiles | None = None
    ) -> None:
        self._files = files
        targets = flow.mock_targets
        self._prefix = targets.prefix
        self._allow_writes = allow_writes
        self._by_skill: Json = {}
        self._by_text: Json = {}
        self._by_path: dict[StepPath, Any] = {}
        for key, value in mock.items():
            targets.find(key)
            if is_skill_key(key):
                self._by_skill[key] = value
            else:
                self._by_text[self._prefix + key] = value
                self._by_path.setdefault(StepPath.parse(self._prefix + key), value)

    def __call__(self, planned: PlannedStep, path: str) -> Json | None:
        """Return the mock of the step at this path, or None if the step is to run.

        Raises:
            SkillError: The step has no mock, and may write although that is not allowed.
        """
        bound = planned.call.bound
        candidates = (self._at(path), self._by_skill.get(bound.pin), self._by_skill.get(bound.skill.pin.name))
        mock: Json | None = next((candidate for candidate in candidates if candidate is not None), None)
        if mock is None and not self._allow_writes and may_write(planned.effects):
            fault = unmocked_write(path.removeprefix(self._prefix), bound, planned.effects)
            raise SkillError(f"{fault.message}, so it was not run", fault.code, retry=False)
        if mock and self._files and bound.skill.outputs.has_files and isinstance(mock.get("outputs"), dict):
            return {**mock, "outputs": self._files.resolve(bound.skill.outputs, mock["outputs"])}
        return mock

    def of_step(self, name: str, effects: Effects) -> Json | None:
        """Return the mock of a `ctx.step`, which goes by its name. Raises `SkillError` as for any step."""
        mock: Json | None = self._by_text.get(self._prefix + name)
        if mock is None and not self._allow_writes and may_write(effects):
            fault = unmocked_step(name)
            raise SkillError(f"{fault.message}, so it was not run", fault.code, retry=False)
        return mock

    def _at(self, text: str) -> Any:
        """Return the mock of the most exact path that fits. A path without an index fits every item of that loop."""
        if text in self._by_text or not self._by_path:
            return self._by_text.get(text)
        names, indexes = StepPath.parse(text)
        spellings = product(*([None] if index is None else [index, None] for index in indexes))
        for spelling in sorted(spellings, key=lambda each: each.count(None)):
            if StepPath(names, spelling) in self._by_path:
                return self._by_path[StepPath(names, spelling)]
        return None


class ScriptedAnswers:
    """Answers a trial's questions. `answers` is a mapping by step, or a list in the order of the questions."""

    def __init__(self, flow: Flow, answers: Any) -> None:
        self._prefix = flow.mock_targets.prefix
        self._by_step = answers if isinstance(answers, Mapping) else {}
        self._in_order = list(answers) if isinstance(answers, list) else []

    def __call__(self, path: str, question: QuestionText) -> Any:
        """Return the answer for the step at this path. Raises `Paused` if there is none."""
        try:
            return validate_answer(question, self._take(path.removeprefix(self._prefix)))
        except CheckError as error:
            raise SkillError(error.faults[0].message, "bad-answer", retry=False) from None

    def _take(self, path: str) -> Any:
        top_step = re.split(r"[.\[]", path)[0]
        for name in (path, top_step):
            if name in self._by_step:
                return self._by_step[name]
        if self._in_order:
            return self._in_order.pop(0)
        raise Paused
