name: ask
version: 1.0.0
description: Ask a person, and pause the run until there is an answer.
python: ask.py:ask
effects: none
inputs:
  question: string
  schema: {type: [object, string], default: string, description: "What the answer must fit: a JSON Schema, or a type's name."}
  expires: {type: [string, number], pattern: "^ *([0-9.]+|([0-9.]+ ?(ms|[smhdw]) ?)+) *$", optional: true, description: "How long it stays open, such as 2d. Then the step fails as `expired`."}
outputs:
  answer: {}
examples:
  - with: {question: How many?, schema: {type: integer}}
    answers: [3]
    outputs: {answer: 3}
