name: chunk
version: 1.0.0
description: Cut a text into pieces, at paragraphs, lines or words where it can.
python: chunk.py:chunk
effects: none
inputs:
  text: string
  size: {type: integer, minimum: 1, description: The most characters in a piece.}
outputs:
  chunks: {type: "string[]", description: "Joined, they are the text again."}
examples:
  - with: {text: to be or not to be, size: 10}
    outputs: {chunks: ["to be or ", "not to be"]}
