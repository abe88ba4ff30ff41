"""The last day on which a document is valid, as people write it."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime
from difflib import SequenceMatcher

# Each key's letters alone, in lower case.
_KEYS = re.compile(
    r"(?:valid|effective|good)(?:until|till?|to|through|thru)(?:date)?|expir(?:es?|ed|y|ation)(?:date|on|at)?"
    r"|有效期限?[至到]?|有效日期|失效日期|过期日期|到期日期?"
)
# A key opens its line, or follows `{` or `,` as in JSON.
_KEY = re.compile(r"(?:^|(?<=[{,]))([^:={,]{3,60})[:=]")
_WITHOUT_COLON = re.compile(r"^\W*(valid[ _-]?until|有效期至)(?=[ \t]*\d| \w+\.? \d)", re.IGNORECASE)
_AFTER_VALUE = re.compile(r"\s#|}|,\s*[\"']?[a-z_-]+[\"']?\s*:", re.IGNORECASE)
_NO_END = ("never", "null", "none", "forever", "长期", "长期有效", "永久")
_TIME = re.compile(r"[t ]\s*\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[ap]m)?\s*(?:z|utc|gmt|[+-]\d\d:?\d*)?$")
_DECORATION = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)|\bof\b|(?<=sep)t\b")
_LAYOUTS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")


def last_valid_day(lines: list[str]) -> date | None:
    """The earliest date that the lines give, if any. `ValueError` tells of one that is unreadable or ambiguous."""
    days = []
    for number, written in enumerate(lines, 1):
        line = _WITHOUT_COLON.sub(r"\1:", unicodedata.normalize("NFKC", written).strip())
        for key in _KEY.finditer(line):
            if not _is_expiry(key[1]):
                continue
            value = _AFTER_VALUE.split(line[key.end() :])[0].strip(" \t\"'“”*_`,.。")
            if value.lower() in _NO_END:
                continue
            readings = _readings(value)
            if len(readings) != 1:
                cause = f"could be {' or '.join(map(str, readings))}" if readings else "is not a whole date"
                raise ValueError(f'on line {number}, "{value[:60]}" {cause}. Write it like `valid_until: 2030-12-31`.')
            days += readings
    return min(days, default=None)


def _is_expiry(key: str) -> bool:
    letters = re.sub(r"[\W_]", "", key).lower()
    # A slip of the finger must not make a document valid for ever.
    return bool(_KEYS.fullmatch(letters)) or SequenceMatcher(None, letters, "validuntil").ratio() > 0.85


def _readings(value: str) -> list[date]:
    text = _DECORATION.sub("", _TIME.sub("", value.lower()))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    words = " ".join(re.findall(r"\d+|[^\W\d年月日]+", text))
    readings = set()
    for layout in _LAYOUTS:
        with suppress(ValueError):
            readings.add(datetime.strptime(words, layout).date())
    return sorted(readings)
