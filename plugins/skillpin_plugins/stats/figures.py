"""The figures of one flow or skill version, in memory that does not grow with its calls."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

_GROWTH = math.log(1.01)  # Times within 1% of each other share a bin.
_MOST_PATHS = 1000
_MOST_CODES = 100
_LISTED = 5


@dataclass(frozen=True, slots=True)
class Call:
    """One that has ended. `error` is the code that it failed with, and `path` stands for the way that it took."""

    seconds: float
    error: str | None
    is_retried: bool
    is_covered: bool  # By a fallback.
    path: int


class Figures:
    def __init__(self) -> None:
        self.checks: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._bins: dict[int, tuple[int, float]] = {}  # How many times are in it, and the longest of them.
        self._paths: set[int] = set()
        self._cost: float | None = None

    def add_call(self, call: Call) -> None:
        self._counts["calls"] += 1
        self._counts["failures"] += bool(call.error)
        self._counts["retries"] += call.is_retried
        self._counts["fallbacks"] += call.is_covered
        if call.error and (call.error in self._errors or len(self._errors) < _MOST_CODES):
            self._errors[call.error] += 1
        if len(self._paths) < _MOST_PATHS:
            self._paths.add(call.path)
        key = int(math.log1p(call.seconds * 1e6) / _GROWTH)
        count, longest = self._bins.get(key, (0, 0))
        self._bins[key] = count + 1, max(longest, call.seconds)

    def add_question(self, is_answered: bool, is_rejection: bool) -> None:
        self._counts.update(questions=1, answers=int(is_answered), rejections=int(is_rejection))

    def add_tokens(self, tokens: dict[str, int], cost: float | None) -> None:
        self._counts.update(input=tokens["input"], output=tokens["output"])
        if cost is None:
            self._counts["unpriced_tokens"] += tokens["input"] + tokens["output"]
        else:
            self._cost = (self._cost or 0) + cost

    def to_json(self) -> dict[str, Any]:
        counts = self._counts
        return {
            **{name: counts[name] for name in ("calls", "failures", "retries", "fallbacks", "questions", "rejections")},
            "failure_rate": self._rate("failures", "calls"),
            "retry_rate": self._rate("retries", "calls"),
            "fallback_rate": self._rate("fallbacks", "calls"),
            "rejection_rate": self._rate("rejections", "answers"),
            "p50": self._percentile(50),
            "p95": self._percentile(95),
            "tokens": {"input": counts["input"], "output": counts["output"]},
            "cost": self._cost and round(self._cost, 9),
            "unpriced_tokens": counts["unpriced_tokens"],
            "paths": len(self._paths),
            "checks": [{"check": name, "failures": count} for name, count in self.checks.most_common(_LISTED)],
            "errors": [{"code": code, "failures": count} for code, count in self._errors.most_common(_LISTED)],
        }

    def _rate(self, part: str, whole: str) -> float | None:
        return self._counts[part] / self._counts[whole] if self._counts[whole] else None

    def _percentile(self, percent: int) -> float | None:
        """By nearest rank."""
        left = self._counts["calls"] * percent / 100
        for _, (count, longest) in sorted(self._bins.items()):
            if (left := left - count) <= 0:
                return round(longest, 6)
        return None
