"""Gathers evidence. Of the email it takes only numbers and kinds of problem, so no sentence of it becomes evidence."""

from datetime import date
from typing import Any

from skillpin import Context, SkillError

from ..languages import CHINESE_PROBLEMS
from ..policy import rules_in
from ..shapes import Card, Evidence, Order

_PASSAGES = 3  # For each kind of problem.


async def investigate(context: Context, cards: list[Card], policies: str, as_of: date) -> dict[str, Any]:
    """Make the case, from policies in English or Chinese, as text or PDF."""
    queries = {card["problem"]: f"{card['problem']} {CHINESE_PROBLEMS[card['problem']]}" for card in cards}
    return await _make_case(_Inquiry(context, "knowledge/search@1.1.0"), cards, queries, policies, as_of)


async def investigate_v1(context: Context, cards: list[Card], policies: str, as_of: date) -> dict[str, Any]:
    """Make the case, from policies in English text."""
    queries = {card["problem"]: card["problem"] for card in cards}
    return await _make_case(_Inquiry(context, "knowledge/search@1.0.0"), cards, queries, policies, as_of)


async def _make_case(
    inquiry: "_Inquiry", cards: list[Card], queries: dict[str, str], policies: str, as_of: date
) -> dict[str, Any]:
    """Gather the evidence. `queries` has the words to search the policies for, by problem."""
    problems = sorted(queries)
    try:
        order = await inquiry.order(_order_number(cards))
        shipment = await inquiry.shipment(order["id"])
        for batch in sorted({card["batch"] for card in cards if card["batch"]}):
            await inquiry.batch(batch)
        for problem in problems:
            await inquiry.policy(queries[problem], policies, as_of)
        rules_in(inquiry.evidence)  # So that a bad rule shows before a letter is paid for.
    except SkillError as error:
        data = {"evidence": inquiry.evidence, "cause": error.data}
        raise SkillError(error.message, error.code, data, error.retry) from None
    case = {"as_of": as_of, "problems": problems, "order": order, "shipment": shipment, "evidence": inquiry.evidence}
    return {"case": case}


def _order_number(cards: list[Card]) -> str:
    numbers = list({card["order"].lower(): card["order"] for card in cards if card["order"]}.values())
    if not numbers:
        message = "no complaint with an order number was found in the email. Ask the customer for the number."
        raise SkillError(message, "NO_ORDER", retry=False)
    if len(numbers) > 1:
        message = f"the email is about the orders {', '.join(numbers)}. Save the part about each as a text of its own."
        raise SkillError(message, "SEVERAL_ORDERS", retry=False)
    return numbers[0]


class _Inquiry:
    """Asks the services and the policies, and notes each answer as evidence."""

    def __init__(self, context: Context, search_pin: str) -> None:
        self._call = context.call
        self._search_pin = search_pin
        self.evidence: list[Evidence] = []

    def _note(self, kind: Any, source: str, text: str) -> None:
        if not any((item["source"], item["text"]) == (source, text) for item in self.evidence):
            self.evidence.append({"id": f"E{len(self.evidence) + 1}", "kind": kind, "source": source, "text": text})

    async def order(self, number: str) -> Order:
        order: Order = (await self._call("complaints/order@1.0.0", {"id": number}))["order"]
        lines = "; ".join(
            f"{line['quantity']} x {line['name']} (sku {line['sku']}) at {line['price']:.2f} {order['currency']} each"
            for line in order["lines"]
        )
        self._note("order", f"order {order['id']}", f"{lines}. Refunded so far: {order['refunded']:.2f}.")
        return order

    async def shipment(self, number: str) -> Any:
        shipment = (await self._call("complaints/shipment@1.0.0", {"id": number}))["shipment"]
        arrival = f"delivered on {shipment['delivered']}" if shipment["delivered"] else "not delivered"
        self._note("shipment", f"shipment of {number}", f"Promised for {shipment['promised']}, {arrival}.")
        return shipment

    async def batch(self, number: str) -> None:
        try:
            batch = await self._call("complaints/batch@1.0.0", {"id": number})
        except SkillError as error:
            if error.code != "NO_SUCH_BATCH":
                raise
            # Without its number: only the email vouches for that, and a letter may repeat what the evidence says.
            self._note("batch", "production", "There is no record of a batch that the customer names.")
        else:
            self._note("batch", f"batch {number}", f"A batch of {batch['sku']}. {batch['finding']}")

    async def policy(self, query: str, folder: str, as_of: date) -> None:
        search = {"folder": folder, "query": query, "limit": _PASSAGES, "as_of": as_of.isoformat()}
        for passage in (await self._call(self._search_pin, search))["passages"]:
            self._note("policy", f"policy {passage['source']}", " ".join(passage["text"].split()))
