name: cited
version: 1.0.0
description: Check that each highlight cites real changes, and has only numbers that they have.
python: cited.py:cited
effects: none
inputs:
  highlights: Highlight[]
  changes: Change[]
outputs:
  ok: boolean
  message: string
examples:
  - with: {highlights: [{text: Boils at 100 degrees., changes: [1]}], changes: [{id: 1, subject: Boil at 100}]}
    outputs: {ok: true}
  - with: {highlights: [{text: Fixed 10 faults., changes: [1]}], changes: [{id: 1, subject: Boil at 100}]}
    outputs: {ok: false}
  - with: {highlights: [{text: Boils., changes: [2]}], changes: [{id: 1, subject: Boil at 100}]}
    outputs: {ok: false}
