"""Looks in a letter's words for promises that its remedy does not hold. No list of words can find them all."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from ..citations import CITATION
from ..languages import HAN, is_chinese
from ..shapes import Case, Remedy, exact

_PROMISES = {
    "refund": r"refund[a-z]*|reimburs[a-z]*|repa(?:y[a-z]*|id)|money back|pay(?: you| back)|paid back",
    "replacement": r"replac[a-z]*|resen[dt][a-z]*|reship[a-z]*|exchang[a-z]*",
    "voucher": r"vouchers?|coupons?|credit[a-z]*|gift cards?",
    "never": r"discount[a-z]*|compensat[a-z]*|guarantee[a-z]*|warrant[a-z]*|"
    r"(?<!feel )free|no charge|lifetime|liab[a-z]*|upgrad[a-z]*"
    r"|in full|full(?= refund)|(?:whole|entire) order|double|twice|triple|dozens?|hundreds?|thousands?|millions?",
}
# In simplified and traditional characters.
_CHINESE_PROMISES = {
    "refund": "退[款钱錢还還费費回货貨给給]|返[还還现現款]|报销|報銷",
    "replacement": "[更调調替退包][换換]|[换換][货貨新成]|[补補重][发發寄]|重新[发發寄]",
    "voucher": "[券劵]|[礼禮]品卡|积分|積分|[红紅]包",
    "never": "折扣|打.?折|[赔賠补補][偿償]|[赔賠][付给給您]|保[证證修]|[担擔]保|免[费費单單邮郵]|包[邮郵]"
    "|[终終]身|升[级級]|[赠贈]|全[额額款]|整[单單]|倍",
}
_MONEY = r"[$€£¥%]|\b(?:eur|usd|gbp|cny|rmb|euros?|dollars?|pounds?|cents?|per ?cent)\b"
_CHINESE_MONEY = "[元圆圓]|[块塊][钱錢]|人民[币幣]|英[镑鎊]|百分之"
_UNITS = {
    "EUR": "€|euros?|欧元|歐元",
    "USD": r"\$|dollars?|美元",
    "GBP": "£|pounds?|英镑|英鎊",
    "CNY": "¥|rmb|元人民币|人民币|元",
}
_NUMBER = r"\d+(?:[.,]\d+)*"
# A number in words, where it counts goods or time. 一 alone is left out, since it is also the article.
_CHINESE_COUNT = re.compile(
    "(?:[一二两兩三四五六七八九十百千万萬]{2,}|[二两兩三四五六七八九十百千万萬])(?=[个個只隻件套把张張份箱天周年块塊成])"
)
_SMALL_COUNTS = dict(zip("二两兩三四五六七八九十", "2 2 2 3 4 5 6 7 8 9 10".split(), strict=True))
_CHINESE_DATE = re.compile(r"(\d{4}) ?年 ?(\d\d?) ?月 ?(\d\d?) ?日")
_LINK = re.compile(r"://|@|\w\.[a-z]{2,}")
_HAN = re.compile(f"[{HAN}]")


def wording_faults(body: str, remedy: Remedy, case: Case) -> Iterator[str]:
    """Yield what is wrong with the words of a letter in English or Chinese."""
    text = _without_facts(_plain(CITATION.sub(" ", body)), case)
    in_chinese = is_chinese(text)
    unprintable = [each for each in body if not (each.isprintable() or each in "\n\u3000")]
    foreign = [each for each in text if _is_foreign(each) and not (in_chinese and _HAN.match(each))]
    if odd := unprintable or foreign:
        yield f"Write plain {'Chinese' if in_chinese else 'English'}: the letter has the character U+{ord(odd[0]):04X}."
    if _LINK.search(text):
        yield "Give no link and no address."
    for kind, words in _PROMISES.items():
        found = re.search(rf"(?<![a-z])(?:{words})(?![a-z])", text)
        found = found or re.search(_CHINESE_PROMISES[kind], text.replace(" ", ""))
        if found and kind != remedy["kind"]:
            yield f'Do not write "{found[0]}": the remedy does not include that.'
    yield from _figure_faults(text, remedy, case["order"]["currency"])


def _plain(text: str) -> str:
    """Return the text on one line, in lower case, with ASCII for the wide letters and digits of Chinese type."""
    narrow = re.sub("[\uff01-\uff5e\uffe0-\uffe6]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    return " ".join(narrow.lower().split())


def _without_facts(text: str, case: Case) -> str:
    """Return the text less the names, numbers, dates and periods that are on record."""
    order = case["order"]
    facts = {order["id"], order["customer"], *(line[key] for line in order["lines"] for key in ("sku", "name"))}
    for item in case["evidence"]:
        facts.update(re.findall(r"\d{4}-\d\d-\d\d", item["text"]))
        for days in re.findall(r"(\d+)(?: days| ?天|日内)", item["text"]):
            facts.update((f"{days} days", f"{days}天", f"{days} 天", f"{days}日内"))
        if item["kind"] == "batch":
            facts.add(item["source"].removeprefix("batch "))
    known = "|".join(_as_whole_word(_plain(fact)) for fact in sorted(filter(None, facts), key=len, reverse=True))
    text = _CHINESE_DATE.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text)
    return re.sub(known, " ", text)


def _as_whole_word(fact: str) -> str:
    """Return a pattern for a fact that is no part of a longer word. Chinese has no spaces, so it ends any word."""
    letter = rf"[^\W{HAN}]"
    before = "" if _HAN.match(fact[:1]) else f"(?<!{letter})"
    after = "" if _HAN.match(fact[-1:]) else f"(?!{letter})"
    return before + re.escape(fact) + after


def _is_foreign(character: str) -> bool:
    """Tell whether it is a letter or a digit that could spell a promise which the patterns miss."""
    return not character.isascii() and unicodedata.category(character)[0] not in "PZ" and character not in "€£¥"


def _figure_faults(text: str, remedy: Remedy, currency: str) -> Iterator[str]:
    unit = "|".join(filter(None, [currency.lower(), _UNITS.get(currency)]))

    def without_the_amount(found: re.Match[str]) -> str:
        return " " if _is_written_as(exact(remedy["amount"]), found[1] or found[2]) else found[0]

    rest = re.sub(rf"(?:{unit}) ?({_NUMBER})元?|({_NUMBER}) ?(?:{unit})", without_the_amount, text)
    if re.search(rf"{_MONEY}|{_CHINESE_MONEY}|\b(?:{unit})\b", rest, re.ASCII):
        only = f" but the remedy's {remedy['amount']:.2f} {currency}" if remedy["amount"] else ""
        yield f"Name no amount or percentage{only}."
        return
    for number in (*re.findall(_NUMBER, rest), *_CHINESE_COUNT.findall(rest)):
        if not _is_written_as(Decimal(remedy["quantity"]), _SMALL_COUNTS.get(number, number)):
            yield f"Do not write {number}: it is not the remedy's quantity, or a number or date as the evidence has it."
            return


def _is_written_as(value: Decimal, written: str) -> bool:
    return written in (f"{value:.2f}", f"{value:,.2f}", f"{value.normalize():f}")
