name: save_file
version: 1.0.0
description: Write a file to the disk. Give either `folder` or `path`.
python: ../files.py:save_file
effects: writes
inputs:
  file: file
  folder: {type: string, minLength: 1, optional: true, description: "It goes in under its own name, and replaces nothing."}
  path: {type: string, minLength: 1, optional: true, description: "It replaces what is there, whole or not at all."}
outputs:
  path: string
