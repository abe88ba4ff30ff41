name: tasks
version: 1.0.0
description: List the GitHub issues that were opened or closed in a week.
python: tasks.py:tasks
effects: reads
requires: [weekly/list_issues@1.0.0]
inputs:
  tracker: {type: string, description: "The repository on GitHub, as owner/name."}
  week: Week
outputs:
  tasks: Tasks
