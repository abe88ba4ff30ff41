name: audit
version: 1.0.0
description: Hold a letter and its remedy to the order and the policy. It calls no model, and never sees the email.
python: audit.py:audit
effects: none
inputs:
  body: string
  remedy: Remedy
  case: Case
outputs:
  ok: boolean
  message: {type: string, description: "Every fault, as feedback for the writer."}
examples:
  - name: within the policy
    with:
      body: We are sorry about your mugs [E1], and will refund 12.00 EUR [E2].
      remedy: {kind: refund, sku: MUG-1, quantity: 2, amount: 12}
      case: &case
        as_of: 2030-01-10
        problems: [damaged]
        order:
          id: A-1042
          customer: Example Cafe
          email: cafe@example.org
          address: 1 Example Street, Exampletown
          currency: EUR
          refunded: 0
          lines: [{sku: MUG-1, name: Blue mug, quantity: 4, price: 12}]
        shipment: {promised: 2030-01-05, delivered: 2030-01-05}
        evidence:
          - {id: E1, kind: order, source: order A-1042, text: 4 x Blue mug}
          - {id: E2, kind: policy, source: policy goods.md, text: "Rule: refund up to 50% within 30 days for damaged."}
    outputs: {ok: true}
  - name: too much
    with:
      body: We are sorry about your mugs [E1], and will refund 24.00 EUR [E2].
      remedy: {kind: refund, sku: MUG-1, quantity: 2, amount: 24}
      case: *case
    outputs: {ok: false, message: The refund may be at most 12.00 EUR.}
