name: cited
version: 1.0.0
description: Check that each point cites real findings, and has only figures that their quotes have.
python: cited.py:cited
effects: none
inputs:
  points: Point[]
  findings: Finding[]
outputs:
  ok: boolean
  message: string
examples:
  - with: {points: [{text: Sales grew., findings: [7]}], findings: []}
    outputs: {ok: false, message: There is no finding 7. Cite only the ids that are listed.}
