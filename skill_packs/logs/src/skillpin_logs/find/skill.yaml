name: find
version: 1.0.0
description: Find the log files at a path, with their present sizes.
python: find.py:find
effects: reads
inputs:
  path: {type: string, description: "A file, or a folder to search at any depth."}
outputs:
  files: File[]
  skipped: {type: "string[]", description: What else the folder holds.}
examples:
  - with: {path: no such file.log}
    error: NOT_FOUND
