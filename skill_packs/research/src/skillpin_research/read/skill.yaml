name: read
version: 1.0.0
description: Read a report in text, Markdown or PDF, and divide all of it into parts.
python: read.py:read
effects: reads
isolation: process  # A damaged PDF can keep its reader busy for ever, and only a process can be stopped.
timeout: 5m
requires: [std/chunk@1.0.0]
inputs:
  folder: string
  name: {type: string, description: The report's path from the folder.}
  size: {type: integer, minimum: 1, description: The most characters in a part.}
outputs:
  parts: Part[]
  gaps: {type: "string[]", description: The pages that gave no text.}
examples:
  - with: {folder: ., name: slides.pptx, size: 4000}
    error: UNKNOWN_FORMAT
