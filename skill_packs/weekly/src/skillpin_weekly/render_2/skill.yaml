name: render
version: 2.0.0
description: Write a week's commits, highlights and tasks as Markdown, and draw them.
python: render.py:render
effects: none
inputs:
  week: Week
  commits: Commit[]
  summaries: {type: array, items: "Highlight[]", description: For each batch that has one.}
  failures: {type: "object[]", description: "The batches that have none, as a loop gives them."}
  notes: string[]
  tasks: {type: Tasks, default: null}
  tracker_error: {type: object, default: null, description: The error of the step that should have given the tasks.}
outputs:
  markdown: string
  chart: file
  by_author: {type: object, additionalProperties: {type: integer}}
  notes: string[]
