name: read
version: 1.0.0
description: Read an email, as a mail program saves it or as plain text.
python: read.py:read
effects: reads
inputs:
  path: {type: string, description: "An .eml file, or UTF-8 text."}
outputs:
  sender: {type: [string, null], description: "The address under From, which anyone can forge."}
  text: {type: string, description: "The subject, then the body."}
  attachments: {type: array, items: string, description: The names of the parts that were not read.}
examples:
  - with: {path: no such file.eml}
    error: NOT_FOUND
