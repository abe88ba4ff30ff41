name: drift
version: 1.0.0
description: Check that a letter keeps close in meaning to the complaint that it answers.
python: drift.py:drift
effects: none
requires: [knowledge/similarity@1.0.0]
inputs:
  body: string
  cards: {type: array, items: Card, minItems: 1}
outputs:
  ok: boolean
  message: string
  drift: {type: number, description: "1 less the cosine of the two embeddings: 0 for the same meaning, about 1 for none shared."}
