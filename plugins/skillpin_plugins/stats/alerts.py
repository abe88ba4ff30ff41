"""The thresholds under `alerts`, and the figures that are over them."""

from collections.abc import Iterator, Mapping
from typing import Any

import skillpin
from skillpin_plugins.sdk.durations import DURATION, format_duration

Json = dict[str, Any]

_SHARE = {
    "type": ["number", "string"],
    "minimum": 0,
    "maximum": 1,
    "pattern": r"^(0?\.[0-9]{1,9}|[01]|([0-9]{1,2}(\.[0-9]{1,9})?|100) ?%)$",
    "description": "A share from 0 to 1, such as 0.05, or a percentage, such as 5%.",
}
_RATES = ("failure_rate", "retry_rate", "fallback_rate", "rejection_rate")
_TIMES = ("p50", "p95")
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


def thresholds(settings: Mapping[str, Any]) -> dict[str, float]:
    """From the content of skillpin.yaml, with shares from 0 to 1 and times in seconds."""
    given = settings.get("alerts") or {}
    return {name: _number(name, value) for name, value in given.items() if not name.startswith("x-")}


def _number(name: str, value: str | float) -> float:
    if not isinstance(value, str):
        return value
    if name in _TIMES:
        return skillpin.parse_duration(value) or 0
    return round(float(value[:-1]) / 100, 12) if value.endswith("%") else float(value)


def breaches(kind: str, figures: Json, limits: Mapping[str, float]) -> Iterator[Json]:
    """Of one flow or skill. A figure that equals its threshold is no breach."""
    values = {**figures, "tokens": sum(figures["tokens"].values())}
    is_judged = figures["calls"] >= limits.get("min_calls", 0)
    for name, limit in limits.items():
        value = values.get(name)
        if value is not None and value > limit and (is_judged or name in ("tokens", "cost")):
            message = f"{kind} {figures['name']}: {name} is {shown(name, value)}, over {shown(name, limit)}"
            yield {
                "kind": kind,
                "name": figures["name"],
                "figure": name,
                "value": value,
                "threshold": limit,
                "message": message,
            }


def shown(name: str, value: float | None) -> str:
    """A figure, for people."""
    if value is None:
        return "-"
    if name in _RATES:
        return f"{value * 100:.3g}%"
    return format_duration(value) if name in _TIMES else f"{value:,.4f}" if name == "cost" else f"{value:,}"
