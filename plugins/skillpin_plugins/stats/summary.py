"""The sum of some runs. Two of them merge into that of all their runs, in whichever order."""

from collections import defaultdict
from typing import Self

from pydantic_core import from_json, to_json

import skillpin
from skillpin_plugins.stats.canaries import Comparisons
from skillpin_plugins.stats.counting import Use, count_run
from skillpin_plugins.stats.figures import Figures
from skillpin_plugins.stats.scores import Scores, ScoreTotals

# Raise it with any change to what a summary holds, or to how a run is counted. Stored summaries are then made anew.
FORMAT = 1

Key = tuple[str, ...]


class Summary:
    """The figures and the scores of some runs. It holds names and numbers, and none of their data or messages.

    Attributes:
        flows: By the `flow` of the runs, which is a pin for a skill that was run alone.
        by_digest: By a pin and a digest.
        arms: By the arm of a canary.
        last_runs: For each key of `by_digest`, the `started_at` of the latest run that has used it.
        scores: By pin.
    """

    def __init__(self) -> None:
        self.flows: dict[str, Figures] = defaultdict(Figures)
        self.by_digest: dict[Key, Figures] = defaultdict(Figures)
        self.arms: dict[Key, Figures] = defaultdict(Figures)
        self.last_runs: dict[Key, str] = defaultdict(str)
        self.scores: dict[str, ScoreTotals] = defaultdict(ScoreTotals)

    def add(self, run: skillpin.Run, comparisons: Comparisons, scores: Scores) -> None:
        """Count a run from `Project.scan`."""

        def skill_figures(use: Use) -> list[Figures]:
            key = use.pin, use.digest
            self.last_runs[key] = max(self.last_runs[key], run.started_at)
            arm = comparisons.arm_of(run, use)
            return [self.by_digest[key], self.arms[arm]] if arm else [self.by_digest[key]]

        count_run(run, [self.flows[run.flow]], skill_figures)
        for pin, score in scores.find_in(run):
            self.scores[pin].add(score)

    def merge(self, other: "Summary") -> None:
        """Count the runs of another summary too."""
        for name, figures in other.flows.items():
            self.flows[name].merge(figures)
        for key, figures in other.by_digest.items():
            self.by_digest[key].merge(figures)
            self.last_runs[key] = max(self.last_runs[key], other.last_runs[key])
        for arm, figures in other.arms.items():
            self.arms[arm].merge(figures)
        for pin, totals in other.scores.items():
            self.scores[pin].merge(totals)

    def dump(self) -> bytes:
        """Return it as `load` takes it."""
        flows = [(name, figures.dump()) for name, figures in self.flows.items()]
        by_digest = [(key, figures.dump(), self.last_runs[key]) for key, figures in self.by_digest.items()]
        arms = [(tuple(arm), figures.dump()) for arm, figures in self.arms.items()]
        scores = [(pin, totals.dump()) for pin, totals in self.scores.items()]
        return to_json([flows, by_digest, arms, scores])

    @classmethod
    def load(cls, content: bytes) -> Self:
        """Return the summary that `dump` was called on."""
        flows, by_digest, arms, scores = from_json(content)
        summary = cls()
        for name, figures in flows:
            summary.flows[name] = Figures.load(figures)
        for key, figures, last_run in by_digest:
            summary.by_digest[tuple(key)] = Figures.load(figures)
            summary.last_runs[tuple(key)] = last_run
        for arm, figures in arms:
            summary.arms[tuple(arm)] = Figures.load(figures)
        for pin, totals in scores:
            summary.scores[pin] = ScoreTotals.load(totals)
        return summary
