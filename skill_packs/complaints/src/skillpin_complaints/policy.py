"""Reads the sentences of a policy that code can enforce."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from skillpin import SkillError

from .languages import CHINESE_PROBLEMS, CHINESE_REMEDIES
from .shapes import Evidence

_PROBLEM = "|".join(CHINESE_PROBLEMS.keys())
_RULE = re.compile(
    r"(?:replacement|(?P<money>refund|voucher) up to (?P<percent>100|\d\d?) ?%) within (?P<days>\d+) days? "
    rf"for (?P<problems>(?:{_PROBLEM})(?:(?:,|,? or|,? and) (?:{_PROBLEM}))*)"
)
_CHINESE_PROBLEM = "|".join(CHINESE_PROBLEMS.values())
_CHINESE_RULE = re.compile(
    rf"(?P<problems>(?:{_CHINESE_PROBLEM})(?:[、,或和](?:{_CHINESE_PROBLEM}))*)的?,(?P<days>\d+)[天日]内可"
    r"(?:换货|(?P<money>退款|得代金券),最高(?P<percent>100|\d\d?)%)"
)


@dataclass(frozen=True)
class Rule:
    """What a policy allows. `evidence` is the id of its passage, and `percent` a share of the items' price."""

    evidence: str
    remedy: str
    percent: int
    days: int
    problems: frozenset[str]


def rules_in(evidence: list[Evidence]) -> list[Rule]:
    """Return the rules of the policies. One that cannot be read is an error, since it might have been a limit."""
    policies = [item for item in evidence if item["kind"] == "policy"]
    return [rule for policy in policies for rule in (*_english_rules(policy), *_chinese_rules(policy))]


def _english_rules(policy: Evidence) -> Iterator[Rule]:
    text = " ".join(policy["text"].replace("*", "").lower().split())
    for sentence in re.findall(r"\brule ?: ?([^.]*)", text):
        found = _RULE.fullmatch(sentence)
        if not found:
            raise _bad_rule(policy, sentence, "Rule: refund up to 50% within 30 days for damaged or late.")
        remedy = found["money"] or "replacement"
        problems = frozenset(re.findall(_PROBLEM, found["problems"]))
        yield Rule(policy["id"], remedy, int(found["percent"] or 0), int(found["days"]), problems)


def _chinese_rules(policy: Evidence) -> Iterator[Rule]:
    text = "".join(unicodedata.normalize("NFKC", policy["text"]).replace("*", "").split())
    for sentence in re.findall("赔付规则:([^。]*)", text):
        found = _CHINESE_RULE.fullmatch(sentence)
        if not found:
            raise _bad_rule(policy, sentence, "赔付规则：损坏或延误的，30天内可退款，最高50%。")
        (remedy,) = (kind for kind, word in CHINESE_REMEDIES.items() if word in sentence)
        problems = frozenset(problem for problem, word in CHINESE_PROBLEMS.items() if word in found["problems"])
        yield Rule(policy["id"], remedy, int(found["percent"] or 0), int(found["days"]), problems)


def _bad_rule(policy: Evidence, sentence: str, example: str) -> SkillError:
    message = f'{policy["source"]}: cannot read the rule "{sentence}". Write it like "{example}", then start a new run.'
    return SkillError(message, "BAD_POLICY", retry=False)
