"""Finds the company that was meant among those that a source lists."""

import unicodedata
from typing import TypedDict

from skillpin import SkillError

from ..shapes import Listed

_MAX_SHOWN = 10


class Chosen(TypedDict):
    company: str
    ticker: str
    reports: list[Listed]
    gaps: list[str]


def choose(company: str, reports: list[Listed], limit: int) -> Chosen:
    """Keep the reports on one company. A ticker outranks a whole name, and that a part of a name or a ticker."""
    wanted = _plain(company)
    matching = (
        [each for each in reports if wanted == _plain(each["ticker"])]
        or [each for each in reports if wanted == _plain(each["company"])]
        or [each for each in reports if wanted in _plain(each["company"]) or wanted in _plain(each["ticker"])]
    )
    if not matching:
        remedy = f"It offers {_companies(reports)}. Give a ticker." if reports else "Check the name or the ticker."
        raise SkillError(f'the source has no report on "{company}". {remedy}', "NO_SUCH_COMPANY", retry=False)
    tickers = {_plain(each["ticker"]) for each in matching}
    if len(tickers) > 1:
        message = f'"{company}" could be {_companies(matching)}. Give a ticker.'
        raise SkillError(message, "SEVERAL_COMPANIES", retry=False)

    # Reports may spell one company's name in several ways.
    chosen = list({each["id"]: each for each in reports if _plain(each["ticker"]) in tickers}.values())
    gaps = []
    if len(chosen) > limit:
        gaps.append(f"Only the first {limit} of {len(chosen)} reports were fetched. Raise `limit` for the rest.")
    return Chosen(company=matching[0]["company"], ticker=matching[0]["ticker"], reports=chosen[:limit], gaps=gaps)


def _companies(reports: list[Listed]) -> str:
    names = list(dict.fromkeys(f"{each['company']} ({each['ticker']})" for each in reports))
    if len(names) > _MAX_SHOWN:
        names[_MAX_SHOWN:] = [f"{len(names) - _MAX_SHOWN:,} more"]
    return " or ".join(names)


def _plain(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
