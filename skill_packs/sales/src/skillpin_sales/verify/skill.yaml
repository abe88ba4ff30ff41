name: verify
version: 1.0.0
description: Add up a CSV of sales again, by other means than the report's, and say whether its figures hold.
python: verify.py:verify
effects: reads
inputs:
  path: string
  rows: integer
  rejected: {type: "integer[]", description: The lines of the rows that the figures leave out.}
  total: number
  by_region: Regions
  decimal: {type: string, enum: [point, comma], default: null}
  encoding: {type: string, default: null}
  columns: {type: Columns, default: null}
outputs:
  ok: boolean
  message: string
examples:
  - with: {path: no such file.csv, rows: 0, rejected: [], total: 0, by_region: {}}
    error: NOT_FOUND
