name: unread
version: 1.0.0
description: Tell the files that were counted from those that could not be read.
python: unread.py:unread
effects: none
inputs:
  files: File[]
  failures: {type: "object[]", description: "The files that failed, as a loop gives them."}
outputs:
  read: File[]
  causes: string[]
  counts: {type: Counts, description: "No lines, and a note on each file that was left out."}
examples:
  - with:
      files: [{path: a.log, size: 1}, {path: b.gz, size: 1}]
      failures: [{index: 1, error: {message: b.gz is cut short.}}]
    outputs: {read: [{path: a.log, size: 1}], causes: [b.gz is cut short.]}
