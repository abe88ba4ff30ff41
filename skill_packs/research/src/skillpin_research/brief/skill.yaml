name: brief
version: 1.0.0
description: Write one brief that cites its sources, from a folder of analyst reports.
when: You have reports as text, Markdown or PDF, and need their figures, risks and opinions with the words behind each.
flow: flow.yaml
inputs:
  folder: {type: string, description: It is searched at any depth.}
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
examples:
  - name: one report is read, and one is named as not read
    with: {folder: reports}
    mock:
      find: {outputs: {folder: reports, names: [a.md], gaps: ["b.docx: not read"]}}
      read: {outputs: {parts: [{source: a.md, place: a.md, text: Sales rose 12%.}], gaps: []}}
      figures:
        outputs:
          found:
            kind: figures
            source: a.md
            place: a.md
            claims: [{quote: Sales rose 12%., claim: Sales are up 12%.}]
            dropped: 0
            done: true
      risks: {outputs: {found: {kind: risks, source: a.md, place: a.md, claims: [], dropped: 0, done: true}}}
      opinions: {outputs: {found: {kind: opinions, source: a.md, place: a.md, claims: [], dropped: 0, done: true}}}
      write: {outputs: {points: [{text: Sales grew., findings: [1]}]}}
    outputs:
      findings: [{id: 1, kind: figures, source: a.md, quote: Sales rose 12%.}]
      gaps: ["b.docx: not read"]
  - name: no report can be read
    with: {folder: reports}
    mock:
      find: {outputs: {folder: reports, names: [a.pdf], gaps: []}}
      read: {error: BAD_PDF}
    error: NO_REPORTS
  - name: no folder
    with: {folder: no such folder}
    error: NOT_FOUND
