name: merge
version: 1.0.0
description: Add up the counts of several log files.
python: merge.py:merge
effects: none
inputs:
  parts: Counts[]
outputs:
  counts: Counts
examples:
  - with:
      parts:
        - {lines: 5, parsed: 5, errors: 1, by_module: {db: 1}, by_time: {"2026-12-25 10:05": 1}, unparsed: [], notes: []}
        - {lines: 9, parsed: 9, errors: 2, by_module: {db: 2}, by_time: {"2026-12-25 10": 2}, unparsed: [], notes: []}
    outputs:
      counts: {lines: 14, parsed: 14, errors: 3, by_module: {db: 3}, by_time: {"2026-12-25 10": 3}, unparsed: [], notes: []}
