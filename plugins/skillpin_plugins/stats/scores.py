"""Sums up the outputs that `scores` in skillpin.yaml names, and finds those whose mean is out of bounds."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self, TypedDict

import skillpin
from skillpin_plugins.stats.alerts import Breach


class ScoreJson(TypedDict):
    """A score of one skill version, as `stats --json` prints it. docs/monitoring.md explains each field."""

    name: str
    output: str
    count: int
    missing: int
    mean: float | None
    lowest: float | None
    highest: float | None
    min: float | None
    max: float | None


@dataclass
class ScoreTotals:
    """The scores of one skill version so far. The `sum` is exact, so the order of adding makes no difference."""

    count: int = 0
    missing: int = 0
    sum: Fraction = Fraction(0)
    lowest: float = math.inf
    highest: float = -math.inf

    def add(self, score: object) -> None:
        """Count a score, or else a call that has none."""
        if isinstance(score, int | float):
            self.merge(ScoreTotals(count=1, sum=Fraction(score), lowest=score, highest=score))
        else:
            self.missing += 1

    def merge(self, other: "ScoreTotals") -> None:
        """Count the scores of other totals too."""
        self.count += other.count
        self.missing += other.missing
        self.sum += other.sum
        self.lowest = min(self.lowest, other.lowest)
        self.highest = max(self.highest, other.highest)

    def dump(self) -> list[Any]:
        """Return the totals as JSON data for `load`."""
        bounds = [self.lowest, self.highest] if self.count else []
        return [self.count, self.missing, str(self.sum), *bounds]

    @classmethod
    def load(cls, data: list[Any]) -> Self:
        """Return the totals that `dump` was called on."""
        count, missing, total, *bounds = data
        return cls(count, missing, Fraction(total), *bounds)


class Scores:
    """The scores that a project's settings name. `outputs` has the name of the output, by skill."""

    def __init__(self, project: skillpin.Project) -> None:
        self._project = project
        self._settings: Mapping[str, Mapping[str, Any]] = project.settings.get("scores") or {}
        self.outputs: dict[str, str] = {skill: self._settings[skill]["output"] for skill in sorted(self._settings)}

    def find_in(self, run: skillpin.Run) -> Iterator[tuple[str, object]]:
        """Yield the pin and the output of each call that is scored, in a run from `Project.scan`."""
        if not self.outputs:
            return
        for path, step in run.steps.items():
            output = self.outputs.get(_skill_of(step["uses"]))
            is_new_call = not step.keys() & {"total", "role", "reused_from"}  # No loop, model's turn or reused result.
            if output is not None and is_new_call and step["status"] == "succeeded":
                with suppress(skillpin.CheckError):  # `gc` has dropped the run meanwhile.
                    outputs = self._project.get_step(run.id, path).get("outputs") or {}
                    yield step["uses"], outputs.get(output)

    def to_json(self, by_pin: Mapping[str, ScoreTotals]) -> list[ScoreJson]:
        """Return `scores` of the report. A skill that has not run is listed too, so that a misspelt one shows."""
        not_run = self._settings.keys() - map(_skill_of, by_pin)
        return [self._score_to_json(name, by_pin.get(name, ScoreTotals())) for name in sorted([*by_pin, *not_run])]

    def _score_to_json(self, name: str, totals: ScoreTotals) -> ScoreJson:
        setting = self._settings[_skill_of(name)]
        return ScoreJson(
            name=name,
            output=setting["output"],
            count=totals.count,
            missing=totals.missing,
            mean=round(float(totals.sum / totals.count), 9) if totals.count else None,
            lowest=totals.lowest if totals.count else None,
            highest=totals.highest if totals.count else None,
            min=setting.get("min"),
            max=setting.get("max"),
        )


def find_score_breaches(scores: list[ScoreJson], min_calls: float) -> Iterator[Breach]:
    """Yield a breach for each mean of at least `min_calls` scores that is out of its bounds."""
    for score in scores:
        mean = score["mean"]
        if mean is None or score["count"] < min_calls:
            continue
        if score["max"] is not None and mean > score["max"]:
            yield _breach(score, mean, "over", score["max"])
        if score["min"] is not None and mean < score["min"]:
            yield _breach(score, mean, "under", score["min"])


def _skill_of(pin: str) -> str:
    return pin.partition("@")[0]


def _breach(score: ScoreJson, mean: float, side: str, threshold: float) -> Breach:
    figure = f"mean {score['output']}"
    message = f"skill {score['name']}: {figure} is {mean:g}, {side} {threshold:g}"
    return Breach(kind="skill", name=score["name"], figure=figure, value=mean, threshold=threshold, message=message)
