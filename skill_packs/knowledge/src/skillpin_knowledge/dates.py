"""Reads a date as people write it, in English or Chinese."""

import re
from datetime import date, datetime

from dateutil import parser

CHINESE_NUMERALS = "〇○零一二三四五六七八九十两"
_DIGITS = str.maketrans("〇○零一二三四五六七八九两", "0001234567892")
_CHINESE_NUMBER = re.compile(f"[{CHINESE_NUMERALS}]+")
_CHINESE_DATE = re.compile(r"(\d{4})\s*年\s*(\d+)\s*月\s*(\d+)\s*[日号].*")
# dateutil takes what a text lacks from a default. So a date is whole if these two give the same.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


def readings_of(written: str) -> list[date]:
    """Return the days that a text can mean: none if it is no whole date, and two if it is ambiguous."""
    text = _CHINESE_DATE.sub(r"\1-\2-\3", with_digits(written))
    if not re.search(r"\d{4}", text):
        return []
    starts_with_year = re.match(r"\d{4}", text)
    readings = set()
    for is_day_first in [False] if starts_with_year else [False, True]:
        try:
            days = {
                parser.parse(text, default=default, dayfirst=is_day_first, ignoretz=True).date()
                for default in _DEFAULTS
            }
        except (ValueError, OverflowError):
            return []
        if len(days) > 1:
            return []
        readings |= days
    return sorted(readings)


def with_digits(text: str) -> str:
    """Return the text with digits for its Chinese years and numbers below 100."""
    return _CHINESE_NUMBER.sub(_to_digits, text)


def _to_digits(number: re.Match[str]) -> str:
    tens, ten, ones = number[0].translate(_DIGITS).partition("十")
    if not ten:
        return tens
    return (tens or "1") + (ones or "0")
