"""Sums up the calls of one flow or skill version, in memory that does not grow with their number."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from skillpin.state import Tokens, add_tokens

_BIN_WIDTH = math.log(1.01)  # Times within 1% of each other share a bin.
_MAX_PATHS = 1000
_MAX_ERROR_CODES = 100
_MAX_LISTED = 5


@dataclass(frozen=True, slots=True)
class Call:
    """A call of a skill, or a run of a flow, that has ended.

    Attributes:
        seconds: How long it worked.
        error: The code that it failed with, or None.
        was_retried: Whether an attempt failed and was tried again.
        fell_back: Whether a fallback gave its result.
        path: A number that is the same for calls which took the same way through their steps.
    """

    seconds: float
    error: str | None
    was_retried: bool
    fell_back: bool
    path: int


class CheckFailures(TypedDict):
    """How often a check has failed."""

    check: str
    failures: int


class ErrorCount(TypedDict):
    """How many calls have failed with a code."""

    code: str
    failures: int


class FiguresJson(TypedDict):
    """Figures as `stats --json` prints them. docs/monitoring.md explains each."""

    calls: int
    failures: int
    retries: int
    fallbacks: int
    questions: int
    rejections: int
    failure_rate: float | None
    retry_rate: float | None
    fallback_rate: float | None
    rejection_rate: float | None
    p50: float | None
    p95: float | None
    tokens: Tokens
    cost: float | None
    unpriced_tokens: int
    paths: int
    checks: list[CheckFailures]
    errors: list[ErrorCount]


class _Bin(NamedTuple):
    """Calls that took about the same time."""

    calls: int
    longest: float


class Figures:
    """The running totals of one flow or skill version."""

    def __init__(self) -> None:
        self._calls = 0
        self._failures = 0
        self._retries = 0
        self._fallbacks = 0
        self._questions = 0
        self._answers = 0
        self._rejections = 0
        self._tokens = Tokens(input=0, output=0)
        self._unpriced_tokens = 0
        self._cost: float | None = None
        self._failed_checks: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._bins: dict[int, _Bin] = {}
        self._paths: set[int] = set()

    def add_call(self, call: Call) -> None:
        """Count a call, with its time and how it ended."""
        self._calls += 1
        self._retries += call.was_retried
        self._fallbacks += call.fell_back
        if call.error:
            self._failures += 1
            if call.error in self._errors or len(self._errors) < _MAX_ERROR_CODES:
                self._errors[call.error] += 1
        if len(self._paths) < _MAX_PATHS:
            self._paths.add(call.path)
        microseconds = call.seconds * 1e6
        index = int(math.log1p(microseconds) / _BIN_WIDTH)
        calls, longest = self._bins.get(index, (0, 0))
        self._bins[index] = _Bin(calls + 1, max(longest, call.seconds))

    def add_failed_checks(self, checks: list[str]) -> None:
        """Count the checks that failed in one attempt."""
        self._failed_checks.update(checks)

    def add_question(self, *, is_answered: bool, is_rejected: bool) -> None:
        """Count a question or an approval."""
        self._questions += 1
        self._answers += is_answered
        self._rejections += is_rejected

    def add_tokens(self, tokens: Tokens, cost: float | None) -> None:
        """Count a model's turn. `cost` is None if the model has no price."""
        add_tokens(self._tokens, tokens)
        if cost is None:
            self._unpriced_tokens += tokens["input"] + tokens["output"]
        else:
            self._cost = (self._cost or 0) + cost

    def to_json(self) -> FiguresJson:
        """Return the totals, rates and percentiles."""
        checks = self._failed_checks.most_common(_MAX_LISTED)
        errors = self._errors.most_common(_MAX_LISTED)
        return {
            "calls": self._calls,
            "failures": self._failures,
            "retries": self._retries,
            "fallbacks": self._fallbacks,
            "questions": self._questions,
            "rejections": self._rejections,
            "failure_rate": _rate(self._failures, self._calls),
            "retry_rate": _rate(self._retries, self._calls),
            "fallback_rate": _rate(self._fallbacks, self._calls),
            "rejection_rate": _rate(self._rejections, self._answers),
            "p50": self._percentile(50),
            "p95": self._percentile(95),
            "tokens": self._tokens.copy(),
            "cost": None if self._cost is None else round(self._cost, 9),
            "unpriced_tokens": self._unpriced_tokens,
            "paths": len(self._paths),
            "checks": [{"check": check, "failures": count} for check, count in checks],
            "errors": [{"code": code, "failures": count} for code, count in errors],
        }

    def _percentile(self, percent: int) -> float | None:
        """Return a percentile of the calls' times by nearest rank, or None if there are no calls."""
        rank = self._calls * percent / 100
        seen = 0
        for _, time_bin in sorted(self._bins.items()):
            seen += time_bin.calls
            if seen >= rank:
                return round(time_bin.longest, 6)
        return None


def _rate(part: int, whole: int) -> float | None:
    return part / whole if whole else None
