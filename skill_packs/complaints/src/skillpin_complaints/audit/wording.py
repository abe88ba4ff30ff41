"""Looks in a letter's words for promises that its remedy does not hold. No list of words can find them all."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from ..citations import CITATION
from ..shapes import Case, Remedy, exact

_PROMISES = {
    "refund": r"refund[a-z]*|reimburs[a-z]*|repa(?:y[a-z]*|id)|money back|pay(?: you| back)|paid back",
    "replacement": r"replac[a-z]*|resen[dt][a-z]*|reship[a-z]*|exchang[a-z]*",
    "voucher": r"vouchers?|coupons?|credit[a-z]*|gift cards?",
    "never": r"discount[a-z]*|compensat[a-z]*|guarantee[a-z]*|warrant[a-z]*|"
    r"(?<!feel )free|no charge|lifetime|liab[a-z]*|upgrad[a-z]*"
    r"|in full|full(?= refund)|(?:whole|entire) order|double|twice|triple|dozens?|hundreds?|thousands?|millions?",
}
_MONEY = r"[$€£¥%]|\b(?:eur|usd|gbp|euros?|dollars?|pounds?|cents?|per ?cent)\b"
_NUMBER = r"\d+(?:[.,]\d+)*"
_LINK = re.compile(r"://|@|\w\.[a-z]{2,}")


def wording_faults(body: str, remedy: Remedy, case: Case) -> Iterator[str]:
    text = _without_facts(" ".join(CITATION.sub(" ", body).split()), case)
    if odd := [each for each in body if not (each.isprintable() or each == "\n")] or list(filter(_is_foreign, text)):
        yield f"Write plain English: the letter has the character U+{ord(odd[0]):04X}."
    if _LINK.search(text):
        yield "Give no link and no address."
    for kind, words in _PROMISES.items():
        if kind != remedy["kind"] and (found := re.search(rf"(?<![a-z])(?:{words})(?![a-z])", text)):
            yield f'Do not write "{found[0]}": the remedy does not include that.'
    yield from _figure_faults(text, remedy, case["order"]["currency"])


def _without_facts(text: str, case: Case) -> str:
    """Lower case, less the names, numbers, dates and periods that are on record."""
    order = case["order"]
    facts = {order["id"], order["customer"], *(line[key] for line in order["lines"] for key in ("sku", "name"))}
    for item in case["evidence"]:
        facts.update(re.findall(r"\d{4}-\d\d-\d\d|\d+ days", item["text"]))
        if item["kind"] == "batch":
            facts.add(item["source"].removeprefix("batch "))
    known = "|".join(re.escape(fact.lower()) for fact in sorted(filter(None, facts), key=len, reverse=True))
    return re.sub(rf"(?<!\w)(?:{known})(?!\w)", " ", text.lower())


def _is_foreign(character: str) -> bool:
    """Such letters and digits could spell a promise that the patterns miss."""
    return not character.isascii() and unicodedata.category(character)[0] not in "PZ" and character not in "€£¥"


def _figure_faults(text: str, remedy: Remedy, currency: str) -> Iterator[str]:
    sign = {"EUR": "|€|euros?", "USD": r"|\$|dollars?", "GBP": "|£|pounds?"}.get(currency, "")
    unit = f"(?:{currency.lower()}{sign})"

    def without_the_amount(found: re.Match[str]) -> str:
        return " " if _is(found[1] or found[2], exact(remedy["amount"])) else found[0]

    rest = re.sub(rf"{unit} ?({_NUMBER})|({_NUMBER}) ?{unit}", without_the_amount, text)
    if re.search(rf"{_MONEY}|\b{unit}\b", rest):
        only = f" but the remedy's {remedy['amount']:.2f} {currency}" if remedy["amount"] else ""
        yield f"Name no amount or percentage{only}."
    elif wrong := [each for each in re.findall(_NUMBER, rest) if not _is(each, Decimal(remedy["quantity"]))]:
        yield f"Do not write {wrong[0]}: it is not the remedy's quantity, or a number or date as the evidence has it."


def _is(written: str, value: Decimal) -> bool:
    return written in (f"{value:.2f}", f"{value:,.2f}", f"{value.normalize():f}")
