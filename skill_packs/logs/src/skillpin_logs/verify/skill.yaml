name: verify
version: 1.0.0
description: Count the lines of log files again. Fail if the counts differ, or if under 95% were parsed.
python: verify.py:verify
effects: reads
inputs:
  files: File[]
  counts: Counts
outputs:
  lines: {type: integer, minimum: 0}
examples:
  - with:
      files: []
      counts: {lines: 2, parsed: 2, errors: 0, by_module: {}, by_time: {}, unparsed: [], notes: []}
    error: COUNT_MISMATCH
