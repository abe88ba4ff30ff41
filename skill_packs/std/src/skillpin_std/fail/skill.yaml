name: fail
version: 1.0.0
description: Fail the step with a message and a code.
python: fail.py:fail
effects: none
inputs:
  message: string
  code: {type: string, default: FAILED}
examples:
  - with: {message: Out of stock., code: NO_STOCK}
    error: NO_STOCK
