name: report
version: 1.1.0
description: Report the errors in a log, by module and over time.
when: You have Python, Java or JSON-lines logs, and need to know what fails, how often and when.
flow: flow.yaml
inputs:
  path: {type: string, description: "A log file, a .gz or a folder of them."}
  pattern:
    type: string
    default: null
    description: >-
      For a format that is not known: a Python regular expression that matches from the start of a record's line,
      with the named group `level` and, if the log has them, `module` and `time`.
outputs:
  markdown: string
  lines: {type: integer, minimum: 0, description: Lines that are not blank.}
  parsed: {type: integer, minimum: 0, description: "Lines understood: records and their stack traces."}
  errors: {type: integer, minimum: 0, description: Records at ERROR or worse.}
  by_module: {type: object, additionalProperties: {type: integer}, description: The errors of each module that has any.}
  unread: {type: "string[]", description: "Each file that could not be read, with the cause. The figures leave it out."}
examples:
  - with: {path: no such file.log}
    error: NOT_FOUND
