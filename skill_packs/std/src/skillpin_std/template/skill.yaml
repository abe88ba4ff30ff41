name: template
version: 1.0.0
description: Fill a Jinja2 template with values.
python: template.py:template
effects: none
inputs:
  template: string
  values: {type: object, default: {}}
outputs:
  text: string
examples:
  - with: {template: "Hello, {{ name }}!", values: {name: Ada}}
    outputs: {text: "Hello, Ada!"}
  - with: {template: "{{ unknown }}"}
    error: BAD_TEMPLATE
