name: sleep
version: 1.0.0
description: Wait for a length of time. A long wait pauses the run, and the worker wakes it.
python: sleep.py:sleep
effects: none
inputs:
  duration: {type: [string, number], pattern: "^ *([0-9.]+|([0-9.]+ ?(ms|[smhdw]) ?)+) *$", description: "Such as 30s, 1h30m or 3d, or a number of seconds."}
examples:
  - with: {duration: 3d}
