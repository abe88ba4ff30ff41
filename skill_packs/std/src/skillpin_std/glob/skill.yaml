name: glob
version: 1.0.0
description: Find the paths that match a pattern, sorted.
python: ../files.py:glob
effects: reads
inputs:
  pattern: {type: string, description: "As in a shell; ** matches any depth of folders."}
outputs:
  paths: string[]
examples:
  - with: {pattern: no such folder/*.txt}
    outputs: {paths: []}
