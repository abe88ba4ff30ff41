name: render
version: 1.0.0
description: Write the counts of a log as Markdown.
python: render.py:render
effects: none
inputs:
  counts: Counts
  skipped: {type: "string[]", default: [], description: Files to name as not read.}
outputs:
  markdown: string
examples:
  - with:
      counts: {lines: 2, parsed: 2, errors: 0, by_module: {}, by_time: {}, unparsed: [], notes: []}
    outputs: {markdown: "# Log report\n\n**0 errors** in 2 lines, 2 parsed (100%).\n"}
