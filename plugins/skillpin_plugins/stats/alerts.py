"""Reads the thresholds under `alerts` in skillpin.yaml, and finds the figures that are over them."""

from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

import skillpin
from skillpin_plugins.sdk.durations import DURATION, format_duration

_SHARE = {
    "type": ["number", "string"],
    "minimum": 0,
    "maximum": 1,
    "pattern": r"^(0?\.[0-9]{1,9}|[01]|([0-9]{1,2}(\.[0-9]{1,9})?|100) ?%)$",
    "description": "A share from 0 to 1, such as 0.05, or a percentage, such as 5%.",
}
_RATES = ("failure_rate", "retry_rate", "fallback_rate", "rejection_rate")
_TIMES = ("p50", "p95")
_TOTALS = ("tokens", "cost")  # They count however few the calls are.
SECTION = {
    "type": ["object", "null"],
    "description": "The most that any flow or skill version may show in `stats`, such as {failure_rate: 5%, p95: 15s}.",
    "properties": {
        **dict.fromkeys(_RATES, _SHARE),
        **dict.fromkeys(_TIMES, DURATION),
        "tokens": {"type": "integer", "minimum": 0, "description": "A whole number of tokens, in all."},
        "cost": {"type": "number", "minimum": 0, "description": "An amount in all, as a plain number."},
        "min_calls": {"type": "integer", "minimum": 1, "description": "Rates and times count from so many calls."},
    },
    "patternProperties": {"^x-": {}},
    "additionalProperties": False,
}


class Breach(TypedDict):
    """A figure that is over its threshold. `kind` is "flow", "skill" or "canary", and `name` says which."""

    kind: str
    name: str
    figure: str
    value: float
    threshold: float
    message: str


def read_thresholds(settings: Mapping[str, Any]) -> dict[str, float]:
    """Return the thresholds in the content of skillpin.yaml, with shares from 0 to 1 and times in seconds."""
    written = settings.get("alerts") or {}
    return {figure: _to_number(figure, value) for figure, value in written.items() if not figure.startswith("x-")}


def find_breaches(kind: str, figures: Mapping[str, Any], thresholds: Mapping[str, float]) -> Iterator[Breach]:
    """Yield the breaches of one flow or skill. A figure that equals its threshold is none."""
    name = figures["name"]
    values = with_total_tokens(figures)
    has_enough_calls = figures["calls"] >= thresholds.get("min_calls", 0)
    for figure, threshold in thresholds.items():
        value = values.get(figure)
        if value is None or value <= threshold:
            continue
        if has_enough_calls or figure in _TOTALS:
            comparison = f"{format_figure(figure, value)}, over {format_figure(figure, threshold)}"
            message = f"{kind} {name}: {figure} is {comparison}"
            yield Breach(kind=kind, name=name, figure=figure, value=value, threshold=threshold, message=message)


def with_total_tokens(figures: Mapping[str, Any]) -> dict[str, Any]:
    """Return the figures with `tokens` as one number."""
    return {**figures, "tokens": figures["tokens"]["input"] + figures["tokens"]["output"]}


def format_figure(figure: str, value: float | None) -> str:
    """Format the value of the figure with that name for people."""
    if value is None:
        return "-"
    if figure in _RATES:
        return f"{value * 100:.3g}%"
    if figure in _TIMES:
        return format_duration(value)
    if figure == "cost":
        return f"{value:,.4f}"
    return f"{value:,}"


def _to_number(figure: str, value: str | float) -> float:
    if not isinstance(value, str):
        return value
    if figure in _TIMES:
        return skillpin.parse_duration(value) or 0
    if value.endswith("%"):
        return round(float(value[:-1]) / 100, 12)
    return float(value)
