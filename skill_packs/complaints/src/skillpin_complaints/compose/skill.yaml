name: compose
version: 1.1.0
description: Make the whole letter, to the customer on record, with the remedy in fixed words and the sources cited.
python: compose.py:compose
effects: none
inputs:
  body: {type: string, description: "If it is in Chinese, so is the rest of the letter."}
  remedy: Remedy
  case: Case
outputs:
  letter: string
  name: {type: string, description: "A name for its file, which no other letter has."}
