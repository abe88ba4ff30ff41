name: render
version: 1.0.0
description: Count a week's commits, and write them and their highlights as Markdown.
python: render.py:render
effects: none
inputs:
  week: Week
  commits: Commit[]
  summaries: {type: array, items: "Highlight[]", description: For each batch that has one.}
  failures: {type: "object[]", description: "The batches that have none, as a loop gives them."}
  notes: string[]
outputs:
  markdown: string
  by_author: {type: object, additionalProperties: {type: integer}}
  notes: string[]
examples:
  - with:
      week: {name: 2026-W50, start: "2026-12-07T00:00:00Z", end: "2026-12-13T23:59:59Z"}
      commits: []
      summaries: []
      failures: []
      notes: []
    outputs:
      markdown: "# Week 2026-W50\n\n**0 commits** by 0 authors, from 2026-12-07 00:00+00:00 to 2026-12-13 23:59+00:00.\n"
