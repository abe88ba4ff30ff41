name: count
version: 1.0.0
description: Count the lines and the errors of one log file.
python: count.py:count
effects: reads
inputs:
  file: File
  pattern: {type: string, default: null, description: As in logs/report.}
outputs:
  counts: Counts
examples:
  - with: {file: {path: app.log, size: 0}, pattern: '(?P<module>\w+)'}
    error: BAD_PATTERN
