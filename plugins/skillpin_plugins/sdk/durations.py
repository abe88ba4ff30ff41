"""A length of time in skillpin.yaml, as a JSON Schema, and as text for people."""

from typing import Any

_NUMBER = r"[0-9]{1,9}(\.[0-9]{1,9})?"
UNIT = "(ms|[smhdw])"
DURATION: dict[str, Any] = {
    "type": ["string", "number"],
    "description": "A length of time, such as 500ms, 30s, 5m or 1h30m.",
    "pattern": f"^({_NUMBER}|({_NUMBER} ?{UNIT} ?)+)$",
    "minimum": 0,
    "maximum": 999_999_999,
}


def format_duration(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"
