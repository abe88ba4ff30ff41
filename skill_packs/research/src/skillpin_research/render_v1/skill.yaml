name: render
version: 1.0.0
description: Write the summary, every finding, the sources and the gaps as Markdown.
python: ../render/render.py:render_in_english
effects: none
inputs:
  findings: Finding[]
  summaries: {type: array, items: "Point[]", description: For each batch that has one.}
  failures: {type: "Failure[]", description: The batches that have none.}
  sources: {type: "string[]", description: The reports that were read. Repeats count once.}
  gaps: string[]
outputs:
  markdown: string
  gaps: string[]
examples:
  - name: a point that is repeated stands once
    with:
      findings: [{id: 1, kind: risks, source: a.md, claim: Copper is scarce., quote: a shortage of copper}]
      summaries: [[{text: Supply is in doubt., findings: [1]}, {text: Supply is in doubt., findings: [1]}]]
      failures: []
      sources: [a.md]
      gaps: []
    outputs:
      markdown: |
        # Research brief

        ## Summary

        - Supply is in doubt. [a.md: F1]

        ## Risks

        - **F1** Copper is scarce. “a shortage of copper” [a.md]

        ## Sources

        - a.md: 1 finding
