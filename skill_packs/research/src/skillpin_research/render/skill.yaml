name: render
version: 1.1.0
description: Write the summary, every finding, the sources and the gaps as Markdown, in English or Chinese.
python: render.py:render
effects: none
inputs:
  findings: Finding[]
  summaries: {type: array, items: "Point[]", description: For each batch that has one.}
  failures: {type: "Failure[]", description: The batches that have none.}
  sources: {type: "string[]", description: The reports that were read. Repeats count once.}
  gaps: string[]
  subject: {type: string, default: "", description: "What the brief is about, for its title."}
outputs:
  markdown: string
  gaps: string[]
