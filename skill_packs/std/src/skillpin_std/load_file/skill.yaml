name: load_file
version: 1.0.0
description: Take in a file of any sort, as it is now.
python: ../files.py:load_file
effects: reads
inputs:
  path: string
  media_type: {type: string, optional: true, description: By default it follows from the name.}
outputs:
  file: file
examples:
  - with: {path: no such file.pdf}
    error: NOT_FOUND
