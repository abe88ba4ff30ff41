name: gather
version: 1.0.0
description: Number the findings, divide them into batches for the writer, and name the searches that fell short.
python: gather.py:gather
effects: none
inputs:
  found: Found[]
  failures: {type: object, additionalProperties: "Failure[]", description: By kind.}
  gaps: string[]
  size: {type: integer, minimum: 1, description: The characters in a batch.}
outputs:
  findings: Finding[]
  batches: {type: array, items: "Finding[]", description: Each finding is in one.}
  gaps: string[]
examples:
  - with: {found: [], failures: {}, gaps: [], size: 4000}
    error: NO_FINDINGS
