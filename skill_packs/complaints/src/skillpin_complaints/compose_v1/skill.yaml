name: compose
version: 1.0.0
description: Make the whole letter, to the customer on record, with the remedy in fixed words and the sources cited.
python: ../compose/compose.py:compose_in_english
effects: none
inputs:
  body: string
  remedy: Remedy
  case: Case
outputs:
  letter: string
  name: {type: string, description: "A name for its file, which no other letter has."}
