name: weekly
version: 2.0.0
description: A report on a week of commits and tasks, read over MCP and HTTP and summarised over A2A.
types:
  Week:
    type: object
    required: [name, start, end]
    properties:
      name: {type: string, description: As in 2026-W50.}
      start: {type: string, format: date-time, description: Its first second.}
      end: {type: string, format: date-time, description: Its last second.}
  Commit:
    type: object
    required: [hash, author, subject]
    properties: {hash: string, author: string, subject: string}
  Change:
    type: object
    description: What the summariser is told of a commit.
    required: [id, subject]
    properties: {id: integer, subject: string}
  Highlight:
    type: object
    required: [text, changes]
    additionalProperties: false
    properties:
      text: {type: string, maxLength: 200, description: One sentence on what changed.}
      changes: {type: array, items: integer, minItems: 1, maxItems: 6, description: The ids of the changes behind it.}
  Task:
    type: object
    required: [number, title]
    properties: {number: integer, title: string}
  Tasks:
    type: object
    required: [opened, done, dropped]
    properties:
      opened: "Task[]"
      done: {type: "Task[]", description: Closed as completed.}
      dropped: {type: "Task[]", description: "Closed as not planned, or as a duplicate."}
  Issue:  # imported a99f85ad
    type: object
    required:
    - number
    - title
    - created_at
    - closed_at
    properties:
      number: integer
      title: string
      created_at: string
      closed_at:
        type:
        - string
        - 'null'
      state_reason:
        type:
        - string
        - 'null'
      pull_request:
        description: Only a pull request has it.
