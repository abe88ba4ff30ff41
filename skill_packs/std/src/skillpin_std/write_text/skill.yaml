name: write_text
version: 1.0.0
description: Write a UTF-8 text file, whole or not at all.
python: ../files.py:write_text
effects: writes
inputs:
  path: {type: string, minLength: 1, description: Missing folders are created.}
  text: string
outputs:
  path: string
