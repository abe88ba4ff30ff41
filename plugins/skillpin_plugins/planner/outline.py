"""Works out what a request is after, and splits it coarsely."""

from collections.abc import Callable, Sequence

from skillpin_plugins.planner.catalog import Shelf
from skillpin_plugins.planner.model import Adviser
from skillpin_plugins.prompt.models import Json

_ROUNDS = 2
_TASK = """\
You prepare the plan of an automated flow. From the request, work out its goal, its target (what it works on), its \
constraints, and done_when (the test of completion). Split the work into a few coarse stages, each a short phrase in \
the language and words of the skills' descriptions, since skills are searched for by it. Put under questions only what \
would change the flow and cannot be guessed; a value such as a path can be an input of the flow. Put what you guess \
under assumptions."""


def texts(most: int) -> Json:
    return {"type": "array", "items": {"type": "string"}, "maxItems": most}


_PROPERTIES = {
    "goal": {"type": "string", "minLength": 1},
    "target": {"type": "string"},
    "constraints": texts(8),
    "done_when": {"type": "string"},
    "stages": {**texts(8), "minItems": 1},
    "assumptions": texts(12),
    "questions": texts(3),
}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": [*_PROPERTIES], "additionalProperties": False}


def outline(adviser: Adviser, shelf: Shelf, facts: Sequence[str], ask: Callable[[str], str]) -> tuple[Json, list[str]]:
    """The outline, and the questions with their answers. `ask` gives "" if there is no answer.

    The outline's `questions` are those that stay open, and that the draft must make assumptions about.
    """
    answered: list[str] = []
    skipped: list[str] = []
    for rounds_left in range(_ROUNDS, -1, -1):
        notes = [*answered, *(f"No answer, so assume one: {question}" for question in skipped)]
        closing = "" if rounds_left else "Ask nothing more."
        found = adviser.ask(_TASK, [shelf.summaries(), *facts, *notes, closing], _SCHEMA)
        questions = [each for each in dict.fromkeys(found["questions"]) if each.strip() and each not in skipped]
        answers = {question: ask(question) if rounds_left else "" for question in questions}
        answered += [f"Asked: {question} Answer: {answer}" for question, answer in answers.items() if answer]
        skipped += [question for question, answer in answers.items() if not answer]
        if not any(answers.values()):
            break
    return {**found, "questions": skipped}, answered
