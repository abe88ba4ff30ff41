name: read_lines
version: 1.0.0
description: Read the lines of a UTF-8 text file.
python: ../files.py:read_lines
effects: reads
inputs:
  path: string
outputs:
  lines: {type: "string[]", description: "Every line, blank ones too, without its line end."}
examples:
  - with: {path: no such file.txt}
    error: NOT_FOUND
