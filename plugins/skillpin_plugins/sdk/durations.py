"""Lengths of time: the JSON Schema of one in skillpin.yaml, and how one is shown to people."""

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
    """Return a text such as "250 ms" or "1.5 s", or "" for None."""
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:,.1f} s"
