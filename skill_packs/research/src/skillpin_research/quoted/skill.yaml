name: quoted
version: 1.0.0
description: Check that each quote is in a text, and each figure of a claim in its quote.
python: quoted.py:quoted
effects: none
inputs:
  claims: Claim[]
  text: string
outputs:
  ok: boolean
  message: string
examples:
  - with: {text: Sales rose 12%., claims: [{quote: Sales rose 12%., claim: Sales are up 12%.}]}
    outputs: {ok: true}
  - with: {text: Sales rose 12%., claims: [{quote: Sales rose 12%., claim: Sales are up 21%.}]}
    outputs: {ok: false}
