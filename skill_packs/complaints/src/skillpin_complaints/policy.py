"""The sentences of a policy that code can enforce."""

import re
from dataclasses import dataclass

from skillpin import SkillError

from .shapes import Evidence

_PROBLEM = "damaged|defective|wrong|late|lost|other"
_RULE = re.compile(
    r"(?:replacement|(?P<money>refund|voucher) up to (?P<percent>100|\d\d?) ?%) within (?P<days>\d+) days? "
    rf"for (?P<problems>(?:{_PROBLEM})(?:(?:,|,? or|,? and) (?:{_PROBLEM}))*)"
)


@dataclass(frozen=True)
class Rule:
    evidence: str
    remedy: str
    percent: int
    days: int
    problems: frozenset[str]


def rules_in(evidence: list[Evidence]) -> list[Rule]:
    """Only a policy can hold a rule. One that cannot be read is an error, since it might have been a limit."""
    rules = []
    for item in (item for item in evidence if item["kind"] == "policy"):
        for sentence in re.findall(r"\brule ?: ?([^.]*)", " ".join(item["text"].replace("*", "").lower().split())):
            if not (found := _RULE.fullmatch(sentence)):
                message = (
                    f'{item["source"]}: cannot read the rule "{sentence}". Write it like '
                    '"Rule: refund up to 50% within 30 days for damaged or late.", then start a new run.'
                )
                raise SkillError(message, "BAD_POLICY", retry=False)
            remedy, problems = found["money"] or "replacement", frozenset(re.findall(_PROBLEM, found["problems"]))
            rules.append(Rule(item["id"], remedy, int(found["percent"] or 0), int(found["days"]), problems))
    return rules
