name: handle
version: 2.0.0
description: Answer a complaint in English or Chinese with an audited letter that keeps to it, and file that after a yes.
when: A customer has written that an order came damaged, defective, wrong, late or not at all.
flow: flow.yaml
inputs:
  path: {type: string, description: "The email: an .eml file, or UTF-8 text."}
  policies: {type: string, default: policies, description: The folder of policies.}
  outbox: {type: string, minLength: 1, default: outbox, description: The folder for approved letters.}
  as_of: {type: string, format: date, default: null, description: The day to judge by. By default the run's first.}
outputs:
  letter: string
  file: {type: string, description: Where the letter was written.}
  remedy: Remedy
  order: Order
  cards: Card[]
  evidence: Evidence[]
examples:
  - name: the auditor stops a refund that no rule allows
    with: {path: cracked.eml}
    mock:
      read:
        outputs: {sender: cafe@example.org, text: "Order A-1042: two mugs are cracked.", attachments: []}
      report:
        outputs:
          cards: [{problem: damaged, order: A-1042, batch: null, quote: two mugs are cracked}]
      investigate:
        outputs:
          case:
            as_of: 2030-01-10
            problems: [damaged]
            shipment: {promised: 2030-01-05, delivered: 2030-01-04}
            evidence:
              - {id: E1, kind: order, source: order A-1042, text: 4 x Blue mug}
              - {id: E2, kind: policy, source: policy goods.md, text: "Rule: replacement within 90 days for damaged."}
            order: {id: A-1042, customer: Example Cafe, email: cafe@example.org, address: 1 Example Street,
                    currency: EUR, refunded: 0, lines: [{sku: MUG-1, name: Blue mug, quantity: 4, price: 12}]}
      resolve:
        outputs:
          remedy: {kind: refund, sku: MUG-1, quantity: 2, amount: 24}
          body: We are sorry about your mugs [E1], and will refund them [E2].
      release:
        outputs: {path: outbox/letter.txt}
    error: check-failed
