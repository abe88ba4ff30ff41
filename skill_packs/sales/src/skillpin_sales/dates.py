"""The days that a cell may mean."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

ORDERS = ("dmy", "mdy", "ymd")
_TIME = re.compile(r"[t ,]\s*\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]m)?\s*(?:z|utc|gmt)?(?:[+-]\d\d:?\d*)?$")
_DECORATION = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)|\bof\b|(?<=sep)t\b")
_CLEAR = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_LAYOUTS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}


def read_date(cell: str) -> dict[str, date]:
    """Its day in each order that it fits. A time after it is ignored."""
    return _read(_TIME.sub("", cell.lower()))


@lru_cache(maxsize=4096)
def _read(text: str) -> dict[str, date]:
    spaced = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _DECORATION.sub("", text))
    words = " ".join(re.findall(r"\d+|[^\W\d年月日]+", spaced))
    if day := _parse(words, _CLEAR):
        return dict.fromkeys(ORDERS, day)
    # No spreadsheet writes a short year first with dots.
    orders = ORDERS[:2] if "." in text else ORDERS
    return {order: day for order in orders if (day := _parse(words, _LAYOUTS[order]))}


def _parse(words: str, layouts: tuple[str, ...]) -> date | None:
    for layout in layouts:
        with suppress(ValueError):
            if (day := datetime.strptime(words, layout).date()).year >= 1900:
                return day
    return None
