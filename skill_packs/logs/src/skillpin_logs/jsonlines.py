"""Reads a line of JSON as a record."""

import json
from functools import lru_cache
from typing import Any

# In order of preference, in lower case and without `_`, `.` or `@`. A level's name is surer than its number.
_LEVEL = "levelname severitytext level loglevel severity lvl l levelno".split()
_MODULE = "logger loggername loglogger name module component sourcecontext category channel target service".split()
_TIME = "timestamp time ts asctime datetime t created timemillis instant date".split()
_NESTS = ("log", "record")  # Elastic Common Schema, Loguru.
_PLAIN = str.maketrans("", "", "_.@-")
_decode = json.JSONDecoder(strict=False).raw_decode


class Record:
    """Gives `level`, `module` and `time` as a match gives its groups. Most records are only asked their level."""

    __slots__ = ("_data", "_keys")

    def __init__(self, data: dict[str, Any], keys: dict[str, str]) -> None:
        self._data = data
        self._keys = keys

    def __getitem__(self, part: str) -> str:
        value = self._data.get(self._keys[part])
        if isinstance(value, dict):
            value = value.get("name") or value.get("timestamp") or value.get("epochSecond")
        if isinstance(value, str):
            return value
        if not isinstance(value, int | float):
            return ""
        if part == "time":  # Since 1970, in seconds or a finer unit. The start of the minute is enough.
            seconds = str(value)[:10]
            return str(int(seconds) // 60 * 60) if seconds.isdecimal() else ""
        if part == "level" and self._keys[part] == "levelno":
            return f"Level {value}"
        if part == "level" and self._is_from_node():
            return "ERROR" if value >= 50 else "INFO"
        return str(value)

    def _is_from_node(self) -> bool:
        """In pino and Bunyan 40 is a warning."""
        data = self._data
        if "v" in data or ("pid" in data and "hostname" in data):
            return True
        return "msg" in data and isinstance(data.get("time"), int) and data["time"] > 10**11


def read_json(line: str) -> Record | None:
    """None unless the line is one object that has a level."""
    line = line.strip()
    if not line.startswith("{"):
        return None
    try:
        data, end = _decode(line)
    except (ValueError, RecursionError):
        return None
    if end < len(line) and line[end:] != ",":
        return None
    keys = _keys(tuple(data))
    if not keys["level"]:
        for nest in _NESTS:
            if isinstance(data.get(nest), dict):
                data = {**data, **data[nest]}
        keys = _keys(tuple(data))
    return Record(data, keys) if keys["level"] and data[keys["level"]] is not None else None


@lru_cache(256)
def _keys(keys: tuple[str, ...]) -> dict[str, str]:
    spelt = {key.lower().translate(_PLAIN): key for key in reversed(keys)}
    parts = {"level": _LEVEL, "module": _MODULE, "time": _TIME}
    return {part: next((spelt[name] for name in names if name in spelt), "") for part, names in parts.items()}
