"""How logs spell a time, and the minute that each spelling means."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = rf"(?i:(?:{'|'.join(_MONTHS)})[a-z]{{0,6}})"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?(?:[-/.]\d{2,4})?|\d{8}|\d{4}年\d\d?月\d\d?日"
    rf"|{_WEEKDAY}(?:\d\d?[-/ ]{_MONTH}[-/ ]\d{{2,4}}|{_MONTH}  ?\d\d?(?:,? \d{{4}})?|\d{{4}}-{_MONTH}-\d\d)"
)
_SECONDS = r"(?::\d\d(?:[.,]\d+|:\d{3}\b)?)?"
_HALF = r"[ \u202f]?[APap][Mm]\b"
_OFFSET = r"[+-]\d\d(?::?\d\d)?"
_ZONE_NAME = r"Z|UTC|GMT|[ECMP][SD]T|[CEW]ES?T|[BIJK]ST|HKT|SGT|MSK|(?:AE|NZ)[SD]T"
_EPOCH = r"\d{10}(?:\d{3}){0,3}(?:\.\d+)?"
_JOINT = r"(?:[T_:]|,? +|(?<=日))"
# Hadoop's `261225 100000`.
_PACKED = r"\d\d[01]\d[0-3]\d [0-2]\d[0-5]\d[0-6]\d\b"
# The usual spelling, where what follows cannot be a zone or a year. It spares most lines the rest of `TIME`.
_USUAL = r"\d\d\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d++|)(?=\]| [\[|a-z](?![Mm]\b)| - | (?:INFO|DEBUG|WARN|ERROR))"

TIME = (
    rf"(?>{_USUAL}|(?:(?:{_DATE}){_JOINT})?\d\d?:\d\d{_SECONDS}(?:{_HALF})?(?: ?(?:{_ZONE_NAME})\b)?(?: ?{_OFFSET})?"
    rf"(?: 20\d\d(?=\]| [A-Z\[|-]))?|\d{{8}}[T _-]\d{{6}}(?:[.,]\d+)?Z?|{_EPOCH}|{_PACKED}"
    r"|\d{4}[-/.]\d\d[-/.]\d\d|\d\d[-/.]\d\d[-/.]\d{4})"
)
_PARTS = re.compile(
    rf"(?:(?P<date>{_DATE})(?:{_JOINT}|$))?(?:(?P<hour>\d\d?):(?P<minute>\d\d){_SECONDS}(?P<half>{_HALF})?"
    rf"(?: ?(?:{_ZONE_NAME}))?(?: ?(?P<offset>{_OFFSET}))?(?: (?P<year>\d{{4}}))?)?"
)
_IS_EPOCH = re.compile(_EPOCH).fullmatch
_IS_PACKED = re.compile(_PACKED).fullmatch
_GLOG_DAY = re.compile(r"(?P<month>[01]\d)(?P<day>[0-3]\d) (?P<minute>\d\d:\d\d)").match
_DAY_OR_MONTH = re.compile(r"(\d\d?)[-/](\d\d?)[-/]\d{4}").match
_LEAP_YEAR = 2000


def is_day_first(stamps: Iterable[str]) -> bool | None:
    """For dates such as 01/02/2026. None if no stamp shows it."""
    for found in filter(None, map(_DAY_OR_MONTH, stamps)):
        if max(int(found[1]), int(found[2])) > 12:
            return int(found[1]) > 12
    return None


def minute_of(stamp: str, day_first: bool | None) -> str | None:
    """As `2026-12-25 10:00`, in UTC if the stamp has an offset. None if it is no time.

    What the stamp leaves out is `?`. A date whose order is in doubt keeps that order, with slashes.
    """
    try:
        if _IS_EPOCH(stamp):
            return _text(datetime(1970, 1, 1) + timedelta(seconds=int(stamp[:10])))
        if stamp[4:5] == "-" and len(stamp) == 16 and stamp[13] == ":" and stamp[10] in " T":
            return _text(datetime.fromisoformat(stamp))
        if parts := _PARTS.fullmatch(stamp):
            return _from_parts(parts, day_first)
        if _IS_PACKED(stamp):
            return _text(datetime.fromisoformat(f"20{stamp}"))
        if glog := _GLOG_DAY(stamp):
            return glog.expand(r"????-\g<month>-\g<day> \g<minute>")
        moment = datetime.fromisoformat(stamp)
        return _text(moment - (moment.utcoffset() or timedelta()))
    except (ValueError, OverflowError):
        return None


def _text(moment: datetime) -> str:
    return moment.isoformat(" ")[:16]


def _from_parts(parts: re.Match[str], day_first: bool | None) -> str | None:
    hour, minute = int(parts["hour"] or 0), int(parts["minute"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if "p" in parts["half"].lower() else 0)
    if not parts["date"]:
        return f"????-??-?? {hour:02}:{minute:02}" if parts["hour"] else None
    date = _date(parts["date"], day_first)
    if isinstance(date, str):
        return f"{date:10} {hour:02}:{minute:02}" if parts["hour"] else f"{date:10}"
    year = date[0] or int(parts["year"] or 0)
    moment = datetime(year or _LEAP_YEAR, date[1], date[2], hour, minute)
    if offset := parts["offset"]:
        moment -= timedelta(hours=int(offset[:3]), minutes=int(offset[0] + (offset[3:].lstrip(":") or "0")))
    text = _text(moment) if year else "????" + _text(moment)[4:]
    return text if parts["hour"] else text[:10]


def _date(text: str, day_first: bool | None) -> tuple[int, int, int] | str:
    """The year (0 if there is none), month and day, or the numbers as they stand if their order is in doubt."""
    numbers = re.findall(r"\d+", text)
    first, last = int(numbers[0]), int(numbers[-1])
    if named := re.search(rf"\b{_MONTH}", text):
        month = _MONTHS.index(named[0][:3].lower()) + 1
        if len(numbers) == 1:
            return 0, month, first
        return (first, month, last) if first > 31 else (last if last > 99 else 2000 + last, month, first)
    if len(numbers) == 1:
        return first // 10_000, first // 100 % 100, first % 100
    second = int(numbers[1])
    if len(numbers[0]) == 4:
        return first, second, last
    if len(numbers[-1]) == 4:
        if first > 12 or (second <= 12 and (day_first or "." in text or first == second)):
            return last, second, first
        if second > 12 or day_first is False:
            return last, first, second
    return "/".join(number.zfill(2) for number in numbers)
