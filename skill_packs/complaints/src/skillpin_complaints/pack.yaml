name: complaints
version: 1.1.0
description: From a complaint by email to an audited letter, which a person approves.
types:
  Id: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._/-]{0,23}$"}
  Card:
    type: object
    required: [problem, order, batch, quote]
    additionalProperties: false
    properties:
      problem: {enum: [damaged, defective, wrong, late, lost, other]}
      order: {anyOf: [Id, {type: "null"}], description: "The order's number, if the email gives it."}
      batch: {anyOf: [Id, {type: "null"}], description: "The batch's number, if the email gives it."}
      quote: {type: string, minLength: 1, maxLength: 160, description: "What went wrong, copied from the email."}
  Order:
    type: object
    required: [id, customer, email, address, currency, refunded, lines]
    properties:
      id: Id
      customer: string
      email: string
      address: string
      currency: {type: string, pattern: "^[A-Z]{3}$"}
      refunded: {type: number, minimum: 0, description: What has been paid back already.}
      lines:
        type: array
        items:
          type: object
          required: [sku, name, quantity, price]
          properties:
            sku: Id
            name: string
            quantity: {type: integer, minimum: 1}
            price: {type: number, minimum: 0, description: For one.}
  Shipment:
    type: object
    required: [promised, delivered]
    properties:
      promised: {type: string, format: date}
      delivered: {type: [string, null], format: date}
  Evidence:
    type: object
    required: [id, kind, source, text]
    properties:
      id: {type: string, pattern: "^E[0-9]+$"}
      kind: {enum: [order, shipment, batch, policy]}
      source: string
      text: string
  Case:
    type: object
    required: [as_of, problems, order, shipment, evidence]
    properties:
      as_of: {type: string, format: date}
      problems: "string[]"
      order: Order
      shipment: Shipment
      evidence: "Evidence[]"
  Remedy:
    type: object
    required: [kind, sku, quantity, amount]
    additionalProperties: false
    properties:
      kind: {enum: [replacement, refund, voucher, none]}
      sku: {anyOf: [Id, {type: "null"}], description: The item of the order that it is for. Null for none.}
      quantity: {type: integer, minimum: 0, description: How many of that item. 0 for none.}
      amount: {type: number, minimum: 0, description: The money of a refund or a voucher. Otherwise 0.}
