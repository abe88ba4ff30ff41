name: search
version: 1.0.0
description: Search a part of a report for a few more findings of one kind, and keep those that it bears out.
flow: flow.yaml
inputs:
  kind: Kind
  part: Part
  earlier: {type: Found, default: null, description: What the last round gave.}
outputs:
  found: Found
examples:
  - name: an invented quote is dropped
    with: {kind: figures, part: {source: a.md, place: a.md, text: Sales **rose** 12%. Costs fell.}}
    mock:
      extract:
        outputs:
          claims: [{quote: sales rose 12, claim: Sales are up 12%.}, {quote: Costs fell 3%., claim: Costs are down.}]
    outputs:
      found: {claims: [{quote: Sales **rose** 12%., claim: Sales are up 12%.}], dropped: 1, done: true}
