"""Has the model work out what a request is after, and split that into coarse stages."""

from collections.abc import Callable, Sequence
from typing import TypedDict, cast

from skillpin_plugins.planner.catalog import Catalog
from skillpin_plugins.planner.model import PlanningModel, strings_schema

_MAX_QUESTION_ROUNDS = 2
_TASK = """\
You prepare the plan of an automated flow. From the request, work out its goal, its target (what it works on), its \
constraints, and done_when (the test of completion). Split the work into a few coarse stages, each a short phrase in \
the language and words of the skills' descriptions, since skills are searched for by it. Put under questions only what \
would change the flow and cannot be guessed; a value such as a path can be an input of the flow. Put what you guess \
under assumptions."""
_PROPERTIES = {
    "goal": {"type": "string", "minLength": 1},
    "target": {"type": "string"},
    "constraints": strings_schema(8),
    "done_when": {"type": "string"},
    "stages": {**strings_schema(8), "minItems": 1},
    "assumptions": strings_schema(12),
    "questions": strings_schema(3),
}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": [*_PROPERTIES], "additionalProperties": False}


class Outline(TypedDict):
    """What a flow is to do. The draft must make assumptions about `questions`, which nobody has answered."""

    goal: str
    target: str
    constraints: list[str]
    done_when: str
    stages: list[str]
    assumptions: list[str]
    questions: list[str]


def make_outline(
    model: PlanningModel, catalog: Catalog, facts: Sequence[str], ask: Callable[[str], str]
) -> tuple[Outline, list[str]]:
    """Return the outline, and a line for each of the model's questions that was answered.

    `ask` puts a question to the user, and returns "" if there is no answer.
    """
    answered: list[str] = []
    unanswered: list[str] = []
    for round_number in range(_MAX_QUESTION_ROUNDS + 1):
        may_ask = round_number < _MAX_QUESTION_ROUNDS
        prompt = [catalog.summaries(), *facts, *answered]
        prompt += [f"No answer, so assume one: {question}" for question in unanswered]
        if not may_ask:
            prompt.append("Ask nothing more.")
        outline = cast(Outline, model.ask(_TASK, prompt, _SCHEMA))

        has_new_answer = False
        for question in dict.fromkeys(outline["questions"]):
            if not question.strip() or question in unanswered:
                continue
            answer = ask(question) if may_ask else ""
            if answer:
                answered.append(f"Asked: {question} Answer: {answer}")
                has_new_answer = True
            else:
                unanswered.append(question)
        if not has_new_answer:
            break
    outline["questions"] = unanswered
    return outline, answered
