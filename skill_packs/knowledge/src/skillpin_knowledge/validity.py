"""Finds the last day on which a document is valid, in a line at its top or in a sentence about itself."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import date, timedelta
from difflib import SequenceMatcher

from dateutil.relativedelta import relativedelta

from .dates import CHINESE_NUMERALS, readings_of, with_digits

_REMEDY = "Write it like `valid_until: 2030-12-31`."

# Each key's letters alone, in lower case.
_KEYS = re.compile(
    r"(?:valid|effective|good)(?:until|till?|to|through|thru)(?:date)?|expir(?:es?|ed|y|ation)(?:date|on|at)?"
    r"|有效期限?[至到]?|有效日期|失效日期|过期日期|到期日期?"
)
# A key opens its line, or follows `{` or `,` as in JSON.
_KEY = re.compile(r"(?:^|(?<=[{,]))([^:={,]{3,60})[:=]")
# As in a row of a table, which is how a PDF often has it.
_WITHOUT_COLON = re.compile(
    r"^\W*(valid[ _-]?until|expir(?:y|ation) date|有效期至|失效日期)(?=[ \t]*\d| \w+\.? \d)", re.IGNORECASE
)
_AFTER_VALUE = re.compile(r"\s#|}|,\s*[\"']?[a-z_-]+[\"']?\s*:", re.IGNORECASE)
_NO_END = ("never", "null", "none", "forever", "长期", "长期有效", "永久")

# A sentence counts only if its subject is the document: the expiry of a coupon is not that of the policy.
_ENGLISH_END = re.compile(
    r"\b(?:this|these) (?:\w+ ){0,2}(?:policy|document|notice|procedure|agreement|terms|rules|guidelines) "
    r"(?:(?:is|are|remains?|(?:shall|will) (?:be|remain)) (?:valid|effective|in effect|in force) "
    r"(?:from .{8,30}? )?(?:until|through|to)|(?:shall |will )?expire[sd]?(?: on)?) "
    r"(?P<day>\d+[-/.]\d+[-/.]\d+|(?:[\w.,]+ ){0,4}?\d{4}\b)",
    re.IGNORECASE,
)
_CHINESE_SUBJECT = re.compile(
    r"(?<![基成样文版日资])本(?:实施|暂行|试行|管理|若干|指导)?"
    r"(?:办法|规定|政策|制度|细则|通知|通告|公告|意见|规则|规程|条例|措施|方案|指引|条款|协议|文件)"
    r"(?P<rest>(?:[自从于的]|有效期|执行|试行)[^。]{0,120})"
)
_DIGIT = rf"[\d{CHINESE_NUMERALS}]"
_DAY = rf"{_DIGIT}{{4}}(?:年{_DIGIT}+月{_DIGIT}+[日号]|[-/.]\d+[-/.]\d+)"
_CHINESE_END = re.compile(
    rf"(?:有效期限?|执行期限?|施行|执行|试行期?)[为:]?(?:[自从]?[^,;至到]{{4,14}},?)?(?:截止?[至到]?|[至到]):?"
    rf"(?P<day>{_DAY}|{_DIGIT}{{4}}年[^,;]*)"
)
_CHINESE_TERM = re.compile(rf"(?:有效期限?|试行期?)为?(?P<count>{_DIGIT}{{1,3}})(?P<unit>年|个月)(?!半)")
_CHINESE_START = re.compile(rf"[自从于](?P<day>{_DAY})")


class UnclearExpiry(Exception):
    """The document names an end that cannot be read. The message has the place and the remedy."""


def last_valid_day(head: list[str], text: str) -> date | None:
    """Return the earliest end that a document gives, or None if it gives none.

    Args:
        head: Its first lines. A key there, such as `valid_until`, outranks any sentence.
        text: All its text.

    Raises:
        UnclearExpiry: A date is unreadable or ambiguous.
    """
    ends = list(_ends_under_keys(head)) or [*_ends_in_english(text), *_ends_in_chinese(text)]
    return min(filter(None, ends), default=None)


def _ends_under_keys(lines: list[str]) -> Iterator[date | None]:
    for number, written in enumerate(lines, 1):
        line = _WITHOUT_COLON.sub(r"\1:", unicodedata.normalize("NFKC", written).strip())
        for key in _KEY.finditer(line):
            if not _is_expiry(key[1]):
                continue
            value = _AFTER_VALUE.split(line[key.end() :])[0].strip(" \t\"'“”*_`,.。")
            if value.lower() in _NO_END:
                yield None
            else:
                yield _read_day(value, f"on line {number}")


def _is_expiry(key: str) -> bool:
    letters = re.sub(r"[\W_]", "", key).lower()
    # A slip of the finger must not make a document valid for ever.
    return bool(_KEYS.fullmatch(letters)) or SequenceMatcher(None, letters, "validuntil").ratio() > 0.85


def _ends_in_english(text: str) -> Iterator[date]:
    for sentence in _ENGLISH_END.finditer(" ".join(_words(text))):
        yield _read_day(sentence["day"].removeprefix("the "), "in the sentence on its expiry")


def _ends_in_chinese(text: str) -> Iterator[date]:
    for sentence in _CHINESE_SUBJECT.finditer("".join(_words(text))):
        place = f'in "{sentence[0][:40]}"'
        if end := _CHINESE_END.search(sentence["rest"]):
            yield _read_day(end["day"], place)
        elif term := _CHINESE_TERM.search(sentence["rest"]):
            start = _CHINESE_START.search(sentence["rest"])
            if not start:
                raise UnclearExpiry(f"{place}, the term has no first day. {_REMEDY}")
            months = int(with_digits(term["count"])) * (12 if term["unit"] == "年" else 1)
            yield _read_day(start["day"], place) + relativedelta(months=months) - timedelta(days=1)


def _words(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).replace("*", "").split()


def _read_day(written: str, place: str) -> date:
    readings = readings_of(written)
    if len(readings) == 1:
        return readings[0]
    cause = f"could be {' or '.join(map(str, readings))}" if readings else "is not a whole date"
    raise UnclearExpiry(f'{place}, "{written[:60]}" {cause}. {_REMEDY}')
