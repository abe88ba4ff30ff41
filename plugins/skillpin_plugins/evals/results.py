"""What came of running a target on a data set."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import skillpin
from skillpin.state import StepReport, Tokens, add_tokens
from skillpin_plugins.evals.cases import Case
from skillpin_plugins.sdk.scores import wilson_interval


class Target(NamedTuple):
    """A flow or a skill, with the model that its prompts use in place of their own, if any."""

    label: str
    flow: skillpin.Flow
    model: str | None


@dataclass
class Usage:
    """What models have used. `cost` is None until a price is known."""

    tokens: Tokens = field(default_factory=lambda: Tokens(input=0, output=0))
    cost: float | None = None

    def add(self, run: skillpin.Run) -> None:
        """Count the requests of a run."""
        if run.tokens:
            add_tokens(self.tokens, run.tokens)
        if run.cost is not None:
            self.cost = round((self.cost or 0) + run.cost, 9)


@dataclass
class CaseResult:
    """How often a case has passed and failed, and the problems of its first failure."""

    case: Case
    passed: int = 0
    failed: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass
class TargetResult:
    """The results of one target.

    Attributes:
        cases: In the order of the data set.
        errors: The code of each run that failed with an error where none was expected, or could not be judged.
        seconds: From the start of its first case to the end of its last.
    """

    target: Target
    cases: list[CaseResult]
    errors: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    judge_usage: Usage | None = None
    seconds: float = 0

    @property
    def passed(self) -> int:
        """How many runs passed."""
        return sum(result.passed for result in self.cases)

    @property
    def failed(self) -> int:
        """How many runs failed."""
        return sum(result.failed for result in self.cases)

    @property
    def score(self) -> float:
        """The share of the runs that passed."""
        return self.passed / (self.passed + self.failed)

    @property
    def interval(self) -> tuple[float, float]:
        """The score's 95% interval. Neither a repeat nor a copy of a case narrows it: both mostly end the same."""
        return wilson_interval(self.score, len({situation_of(result.case) for result in self.cases}))


def situation_of(case: Case) -> str:
    """Return all that a case gives to a run, as text."""
    return json.dumps([case.inputs, case.mock, case.answers], sort_keys=True)


def all_steps(steps: Mapping[str, StepReport]) -> Iterator[StepReport]:
    """Yield these steps, and all steps and items below them."""
    pending = list(steps.values())
    while pending:
        step = pending.pop()
        yield step
        pending += [*step.get("steps", {}).values(), *step.get("items", ())]
