"""Lengths of time as people write them: 500ms, 30s, 1h30m, 7d, or a number of seconds."""

import re

from skillpin.faults import Fault
from skillpin.yaml.nodes import Node

HINT = "Write a number and a unit: ms, s, m, h, d or w, as in 30s or 1h30m."
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_PART = rf"({_NUMBER}) ?(ms|[smhdw]) ?"


def parse_duration(value: str | float) -> float | None:
    """Return the seconds of a length of time such as `500ms`, `1h30m` or `90`, or None if it is none."""
    text = str(value).strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or re.sub(_PART, "", text):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def read_duration(owner: Node | None, key: str, faults: list[Fault], *, may_be_zero: bool = False) -> float | None:
    """Return the seconds under `key` in the mapping `owner`, if it has that key. Add a fault for a wrong value."""
    node = owner.get(key) if owner else None
    if not node:
        return None
    seconds = parse_duration(node.value)
    if seconds is None or (seconds == 0 and not may_be_zero):
        faults.append(node.fault("bad-duration", f'"{node.value}" is not a length of time', HINT))
    return seconds
