name: emit
version: 1.0.0
description: Publish an event, which starts the flows whose `on` names its type.
emit: true
effects: writes
retry: 3
timeout: 30s
inputs:
  type:
    type: string
    description: Words of letters, digits, _ and -, joined by dots, such as order.paid.
    pattern: ^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$
    maxLength: 200
  payload: {description: Any JSON., default: {}}
outputs:
  id: {type: string, description: "The event's id, which is the same if the step runs again."}
examples:
  - with: {type: order.paid, payload: {order: A-17}}
