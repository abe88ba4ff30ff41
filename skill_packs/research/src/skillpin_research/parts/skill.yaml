name: parts
version: 1.0.0
description: Put the parts of all reports in one list, and name the reports that could not be read.
python: parts.py:parts
effects: none
inputs:
  reports:
    type: array
    items: {type: object, required: [parts, gaps], properties: {parts: "Part[]", gaps: "string[]"}}
  failures: Failure[]
  gaps: string[]
outputs:
  parts: Part[]
  gaps: string[]
examples:
  - with: {reports: [], failures: [], gaps: []}
    error: NO_REPORTS
