"""Sums up the calls of one flow or skill version, in memory that does not grow with their number."""

import math
from collections import Counter
from typing import Any, NamedTuple, Self, TypedDict

from skillpin.state import Tokens, add_tokens

_BIN_WIDTH = math.log(1.01)  # Times within 1% of each other share a bin.
_COST_UNIT = 10**15  # Costs are added as whole parts of this, so that the order makes no difference.
_MAX_PATHS = 1000
_MAX_ERROR_CODES = 100
_MAX_LISTED = 5


class Call(NamedTuple):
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
        self._cost: int | None = None
        self._failed_checks: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._calls_by_bin: dict[int, int] = {}
        self._longest_by_bin: dict[int, int] = {}  # In microseconds.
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
        microseconds = round(call.seconds * 1e6)
        index = int(math.log1p(microseconds) / _BIN_WIDTH)
        self._calls_by_bin[index] = self._calls_by_bin.get(index, 0) + 1
        if microseconds > self._longest_by_bin.get(index, -1):
            self._longest_by_bin[index] = microseconds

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
            self._cost = (self._cost or 0) + round(cost * _COST_UNIT)

    def merge(self, other: "Figures") -> None:
        """Count all that other figures have counted."""
        self._calls += other._calls
        self._failures += other._failures
        self._retries += other._retries
        self._fallbacks += other._fallbacks
        self._questions += other._questions
        self._answers += other._answers
        self._rejections += other._rejections
        add_tokens(self._tokens, other._tokens)
        self._unpriced_tokens += other._unpriced_tokens
        if other._cost is not None:
            self._cost = (self._cost or 0) + other._cost
        self._failed_checks.update(other._failed_checks)
        self._errors.update(other._errors)
        if len(self._errors) > _MAX_ERROR_CODES:
            self._errors = Counter(dict(_commonest(self._errors, _MAX_ERROR_CODES)))
        if len(self._paths) < _MAX_PATHS:
            self._paths |= other._paths
        self._merge_times(other)

    def _merge_times(self, other: "Figures") -> None:
        calls_by_bin = self._calls_by_bin
        for index, calls in other._calls_by_bin.items():
            calls_by_bin[index] = calls_by_bin.get(index, 0) + calls
        longest_by_bin = self._longest_by_bin
        for index, longest in other._longest_by_bin.items():
            if longest > longest_by_bin.get(index, -1):
                longest_by_bin[index] = longest

    def dump(self) -> dict[str, Any]:
        """Return the totals as JSON data for `load`."""
        return {
            "calls": [self._calls, self._failures, self._retries, self._fallbacks],
            "questions": [self._questions, self._answers, self._rejections],
            "usage": [self._tokens, self._unpriced_tokens, self._cost],
            "checks": self._failed_checks,
            "errors": self._errors,
            "paths": list(self._paths),
            "bins": list(self._calls_by_bin),
            "calls_by_bin": list(self._calls_by_bin.values()),
            "longest_by_bin": [self._longest_by_bin[index] for index in self._calls_by_bin],
        }

    @classmethod
    def load(cls, data: dict[str, Any]) -> Self:
        """Return the figures that `dump` was called on."""
        figures = cls()
        figures._calls, figures._failures, figures._retries, figures._fallbacks = data["calls"]
        figures._questions, figures._answers, figures._rejections = data["questions"]
        figures._tokens, figures._unpriced_tokens, figures._cost = data["usage"]
        figures._failed_checks.update(data["checks"])
        figures._errors.update(data["errors"])
        figures._paths = set(data["paths"])
        figures._calls_by_bin = dict(zip(data["bins"], data["calls_by_bin"], strict=True))
        figures._longest_by_bin = dict(zip(data["bins"], data["longest_by_bin"], strict=True))
        return figures

    def to_json(self) -> FiguresJson:
        """Return the totals, rates and percentiles."""
        checks = _commonest(self._failed_checks, _MAX_LISTED)
        errors = _commonest(self._errors, _MAX_LISTED)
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
            "cost": None if self._cost is None else round(self._cost / _COST_UNIT, 9),
            "unpriced_tokens": self._unpriced_tokens,
            "paths": min(len(self._paths), _MAX_PATHS),
            "checks": [{"check": check, "failures": count} for check, count in checks],
            "errors": [{"code": code, "failures": count} for code, count in errors],
        }

    def _percentile(self, percent: int) -> float | None:
        """Return a percentile of the calls' times by nearest rank, or None if there are no calls."""
        rank = self._calls * percent / 100
        seen = 0
        for index in sorted(self._calls_by_bin):
            seen += self._calls_by_bin[index]
            if seen >= rank:
                return self._longest_by_bin[index] / 1e6
        return None


def _commonest(counts: Counter[str], limit: int) -> list[tuple[str, int]]:
    """Return the highest counts. Equal ones are in the order of their names, whichever was counted first."""
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:limit]


def _rate(part: int, whole: int) -> float | None:
    return part / whole if whole else None
