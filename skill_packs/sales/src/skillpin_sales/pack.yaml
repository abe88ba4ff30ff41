name: sales
version: 1.0.0
description: A weekly report on a CSV of sales.
types:
  Columns:
    type: object
    additionalProperties: false
    properties: {date: string, region: string, amount: string}
  Regions: {type: object, additionalProperties: {type: number}}
  Rejected:
    type: object
    required: [line, reason, text]
    properties:
      line: {type: integer, description: The line of the file on which the row starts.}
      reason: string
      text: {type: string, description: The row as it is written.}
