name: read_text
version: 1.0.0
description: Read a UTF-8 text file.
python: ../files.py:read_text
effects: reads
inputs:
  path: string
outputs:
  text: {type: string, description: "Without a byte-order mark, and with \\n at the ends of lines."}
examples:
  - with: {path: no such file.txt}
    error: NOT_FOUND
