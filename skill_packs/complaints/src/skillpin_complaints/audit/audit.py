"""The auditor: the remedy against the order and the policy, and the citations against the evidence."""

from collections.abc import Iterator
from decimal import Decimal

from ..citations import cited_in
from ..policy import Rule, rules_in
from ..shapes import Case, Line, Remedy, Verdict, exact, verdict
from .wording import wording_faults


def audit(body: str, remedy: Remedy, case: Case) -> Verdict:
    cited = cited_in(body)
    return verdict(
        [*_citation_faults(cited, case), *_remedy_faults(remedy, case, cited), *wording_faults(body, remedy, case)]
    )


def _citation_faults(cited: list[str], case: Case) -> Iterator[str]:
    kinds = {item["id"]: item["kind"] for item in case["evidence"]}
    yield from (f"There is no evidence [{id}]." for id in cited if id not in kinds)
    yield from (f"Cite the order, [{id}]." for id, kind in kinds.items() if kind == "order" and id not in cited)


def _remedy_faults(remedy: Remedy, case: Case, cited: list[str]) -> Iterator[str]:
    kind, lines = remedy["kind"], [line for line in case["order"]["lines"] if line["sku"] == remedy["sku"]]
    if kind == "none":
        if remedy["sku"] or remedy["quantity"] or remedy["amount"]:
            yield "With no remedy, the sku must be null, and the quantity and the amount 0."
        return
    ordered = sum(line["quantity"] for line in lines)
    if not lines:
        yield f"The sku must be one of the order's: {', '.join(line['sku'] for line in case['order']['lines'])}."
    elif not 1 <= remedy["quantity"] <= ordered:
        yield f"The quantity must be from 1 to the {ordered} that were ordered."
    allowing = [rule for rule in rules_in(case["evidence"]) if rule.remedy == kind and _applies(rule, case)]
    if not allowing:
        yield f"No rule of the policy allows a {kind} for this problem, with these shipping dates."
    elif not (used := [rule for rule in allowing if rule.evidence in cited]):
        yield f"Cite the policy that allows the {kind}, [{allowing[0].evidence}]."
    elif lines:
        yield from _amount_faults(remedy, case, lines, max(rule.percent for rule in used))


def _applies(rule: Rule, case: Case) -> bool:
    """What the shipping record contradicts does not count, whatever the email says."""
    promised, delivered, today = case["shipment"]["promised"], case["shipment"]["delivered"], case["as_of"]
    possible = {"other", "damaged", "defective", "wrong"} if delivered else {"other"}
    if (delivered or today) > promised:
        possible |= {"late"} if delivered else {"late", "lost"}
    return (
        bool(rule.problems & possible & set(case["problems"])) and (today - (delivered or promised)).days <= rule.days
    )


def _amount_faults(remedy: Remedy, case: Case, lines: list[Line], percent: int) -> Iterator[str]:
    order, kind, amount = case["order"], remedy["kind"], exact(remedy["amount"])
    worth = min(exact(line["price"]) for line in lines) * remedy["quantity"]
    left = sum(exact(line["price"]) * line["quantity"] for line in order["lines"]) - exact(order["refunded"])
    most = max(min(worth * percent / 100, left), Decimal(0))
    if kind == "replacement":
        if amount:
            yield "The amount of a replacement must be 0."
        if worth > left:
            yield "So much of the order has been refunded that these items cannot be replaced too."
    elif amount > most:
        yield f"The {kind} may be at most {_cut(most)} {order['currency']}."
    elif not amount or amount != _cut(amount):
        yield f"The amount of a {kind} must be above 0, in whole cents."


def _cut(amount: Decimal) -> Decimal:
    return Decimal(int(amount * 100)).scaleb(-2)
