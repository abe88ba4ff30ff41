"""Turns an example's `mock` and `answers` into what a trial run needs."""

import re
from collections.abc import Mapping
from typing import Any

from skillpin.context import Paused
from skillpin.errors import CheckError, SkillError
from skillpin.execution.ownership import validate_answer
from skillpin.faults import Fault, choices
from skillpin.flows.flow import Flow
from skillpin.records import Json
from skillpin.state import QuestionText


def mocks_by_path(flow: Flow, mock: Mapping[str, Any]) -> Json:
    """Return the mocks by the paths of their steps. Raises `CheckError` for a step that the flow does not have."""
    for name in mock:
        if name not in flow.graph():
            hint = choices("The steps are", name, flow.graph())
            raise CheckError(Fault("unknown-step", f'there is no step "{name}" to mock', hint))
    return {_prefix_of(flow) + name: value for name, value in mock.items()}


class ScriptedAnswers:
    """Answers a trial's questions. `answers` is a mapping by step, or a list in the order of the questions."""

    def __init__(self, flow: Flow, answers: Any) -> None:
        self._prefix = _prefix_of(flow)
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


def _prefix_of(flow: Flow) -> str:
    """Return what starts the paths of the steps that an example names. A `flow:` skill runs as one outer step."""
    is_flow_skill = flow.skill and flow.skill.kind == "flow"
    return f"{flow.plan.sole}." if is_flow_skill else ""
