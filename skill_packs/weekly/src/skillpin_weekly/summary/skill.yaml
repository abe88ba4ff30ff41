name: summary
version: 1.0.0
description: Ask the agent `summariser` for the highlights of some changes.
a2a: {agent: summariser, skill: weekly__summarise, version: 1.0.0}
effects: reads
inputs:
  changes: Change[]
outputs:
  highlights: {type: array, items: Highlight, minItems: 1, maxItems: 3}
checks:  # Again on this side, since the agent may be anyone's.
  - uses: weekly/cited@1.0.0
    with: {highlights: "${{ outputs.highlights }}", changes: "${{ inputs.changes }}"}
