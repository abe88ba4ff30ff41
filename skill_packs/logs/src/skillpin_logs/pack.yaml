name: logs
version: 1.1.0
description: The errors in log files, by module and over time.
types:
  File:
    type: object
    required: [path, size]
    properties:
      path: {type: string}
      size: {type: integer, minimum: 0, description: The bytes to read. What is appended later is left out.}
  Counts:
    type: object
    required: [lines, parsed, errors, by_module, by_time, unparsed, notes]
    properties:
      lines: {type: integer, minimum: 0}
      parsed: {type: integer, minimum: 0}
      errors: {type: integer, minimum: 0}
      by_module: {type: object, additionalProperties: {type: integer}}
      by_time:
        type: object
        additionalProperties: {type: integer}
        description: Errors by minute (2026-12-25 10:00), or by a shorter start of that text.
      unparsed:
        type: array
        description: The first lines that were not understood.
        items:
          type: object
          required: [path, line, text]
          properties: {path: {type: string}, line: {type: integer}, text: {type: string}}
      notes: {type: array, items: {type: string}, description: What a reader of the figures should know.}
