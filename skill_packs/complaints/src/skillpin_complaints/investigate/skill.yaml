name: investigate
version: 1.1.0
description: Gather the order, its shipping, its batches and the policy. A failure has the evidence so far in its data.
python: investigate.py:investigate
effects: none
requires:
  - complaints/order@1.0.0
  - complaints/shipment@1.0.0
  - complaints/batch@1.0.0
  - knowledge/search@1.1.0
inputs:
  cards: Card[]
  policies: {type: string, description: "The folder of policies, in English or Chinese, as text or PDF."}
  as_of: {type: string, format: date}
outputs:
  case: Case
examples:
  - with:
      cards: [{problem: late, order: null, batch: null, quote: It is late}]
      policies: policies
      as_of: 2030-01-10
    error: NO_ORDER
