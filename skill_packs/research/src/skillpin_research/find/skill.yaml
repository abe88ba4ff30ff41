name: find
version: 1.0.0
description: List the files in a folder of reports, at any depth.
python: find.py:find
effects: reads
inputs:
  folder: string
outputs:
  folder: {type: string, description: Its absolute path.}
  names: {type: "string[]", description: "Paths from the folder, sorted."}
  gaps: {type: "string[]", description: "What could not be listed, and why."}
examples:
  - with: {folder: no such folder}
    error: NOT_FOUND
