name: read_file
version: 1.0.0
description: Read a report in text, Markdown or PDF, and divide all of it into parts.
python: ../read/read.py:read_file
effects: none
isolation: process  # A damaged PDF can keep its reader busy for ever, and only a process can be stopped.
timeout: 5m
requires: [std/chunk@1.0.0]
inputs:
  report: file
  size: {type: integer, minimum: 1, description: The most characters in a part.}
outputs:
  parts: Part[]
  gaps: {type: "string[]", description: The pages that gave no text.}
