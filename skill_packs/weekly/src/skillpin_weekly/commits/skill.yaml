name: commits
version: 1.0.0
description: List the commits of a week, oldest first, and divide them into batches for the summariser.
python: commits.py:commits
effects: reads
requires: [weekly/log@1.0.0]
retry: {attempts: 3, backoff: 100ms, on: [REPO_CHANGED]}
inputs:
  repo: string
  week: Week
outputs:
  commits: Commit[]
  batches: {type: array, items: "Change[]", description: "An id is the commit's place in `commits`, from 1."}
  notes: string[]
