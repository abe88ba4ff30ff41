name: digest
version: 1.0.0
description: Write one brief that cites its sources, in English or Chinese, from analyst reports that are given as files.
flow: flow.yaml
inputs:
  reports: {type: "file[]", description: "Text, Markdown or PDF. The brief cites each by its name."}
  subject: {type: string, default: "", description: "What the brief is about, for its title."}
  gaps: {type: "string[]", default: [], description: What is known to be missing already.}
  part_size:
    type: integer
    minimum: 200
    default: 4000
    description: The most characters of a report that the model reads at once.
outputs:
  markdown: string
  findings: Finding[]
  gaps: {type: "string[]", description: "What the brief leaves out, and why. Empty if it is whole."}
checks:
  - that: outputs.gaps | length == 0
    message: The brief has gaps, which it lists. The first is ${{ outputs.gaps | first }}
    severity: warn
