name: collect
version: 1.0.0
description: Name each fetched report as its source lists it, and say which could not be fetched.
python: collect.py:collect
effects: none
inputs:
  reports: Listed[]
  replies:
    type: array
    items: {type: object, properties: {file: file, files: "file[]", text: string}}
  failures: Failure[]
outputs:
  files: file[]
  gaps: string[]
examples:
  - with: {reports: [], replies: [], failures: []}
    error: NO_REPORTS
