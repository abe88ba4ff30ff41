"""Sums up the outputs that `scores` in skillpin.yaml names, and finds those whose mean is out of bounds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

import skillpin
from skillpin_plugins.stats.alerts import Breach

SECTION = {
    "type": ["object", "null"],
    "description": "Outputs for `stats` to sum up, by skill, such as {essays/grade: {output: mark, min: 0.7}}.",
    "propertyNames": {"pattern": "^[a-z0-9_-]+/[a-z0-9_-]+$"},
    "additionalProperties": {
        "type": "object",
        "required": ["output"],
        "properties": {
            "output": {"type": "string", "description": "The name of an output that is a number."},
            "min": {"type": "number", "description": "A lower mean is a breach."},
            "max": {"type": "number", "description": "A higher mean is a breach."},
        },
        "additionalProperties": False,
    },
}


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
class _Totals:
    """The scores of one skill version so far."""

    count: int = 0
    missing: int = 0
    sum: float = 0
    lowest: float = math.inf
    highest: float = -math.inf

    def add(self, score: object) -> None:
        """Count a score, or else a call that has none."""
        if not isinstance(score, int | float):
            self.missing += 1
            return
        self.count += 1
        self.sum += score
        self.lowest = min(self.lowest, score)
        self.highest = max(self.highest, score)


class Scores:
    """The scores of a project's runs."""

    def __init__(self, project: skillpin.Project) -> None:
        self._project = project
        self._settings: Mapping[str, Mapping[str, Any]] = project.settings.get("scores") or {}
        self._by_pin: dict[str, _Totals] = defaultdict(_Totals)

    def add(self, run: skillpin.Run) -> None:
        """Count the scores in a run from `Project.scan`."""
        for path, step in run.steps.items():
            setting = self._settings.get(_skill_of(step["uses"]))
            is_new_call = not step.keys() & {"total", "role", "reused_from"}  # No loop, model's turn or reused result.
            if setting and is_new_call and step["status"] == "succeeded":
                with suppress(skillpin.CheckError):  # `gc` has dropped the run meanwhile.
                    outputs = self._project.get_step(run.id, path).get("outputs") or {}
                    self._by_pin[step["uses"]].add(outputs.get(setting["output"]))

    def to_json(self) -> list[ScoreJson]:
        """Return `scores` of the report. A skill that has not run is listed too, so that a misspelt one shows."""
        not_run = self._settings.keys() - map(_skill_of, self._by_pin)
        return [self._score_to_json(name) for name in sorted([*self._by_pin, *not_run])]

    def breaches(self, min_calls: float) -> Iterator[Breach]:
        """Yield a breach for each mean of at least `min_calls` scores that is out of its bounds."""
        for score in self.to_json():
            mean = score["mean"]
            if mean is None or score["count"] < min_calls:
                continue
            if score["max"] is not None and mean > score["max"]:
                yield _breach(score, mean, "over", score["max"])
            if score["min"] is not None and mean < score["min"]:
                yield _breach(score, mean, "under", score["min"])

    def _score_to_json(self, name: str) -> ScoreJson:
        setting = self._settings[_skill_of(name)]
        totals = self._by_pin.get(name, _Totals())
        return ScoreJson(
            name=name,
            output=setting["output"],
            count=totals.count,
            missing=totals.missing,
            mean=round(totals.sum / totals.count, 9) if totals.count else None,
            lowest=totals.lowest if totals.count else None,
            highest=totals.highest if totals.count else None,
            min=setting.get("min"),
            max=setting.get("max"),
        )


def _skill_of(pin: str) -> str:
    return pin.partition("@")[0]


def _breach(score: ScoreJson, mean: float, side: str, threshold: float) -> Breach:
    figure = f"mean {score['output']}"
    message = f"skill {score['name']}: {figure} is {mean:g}, {side} {threshold:g}"
    return Breach(kind="skill", name=score["name"], figure=figure, value=mean, threshold=threshold, message=message)
