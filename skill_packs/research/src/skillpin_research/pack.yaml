name: research
version: 1.1.0
description: One brief, with checked quotes, from analyst reports in a folder or at a source.
types:
  Kind: {enum: [figures, risks, opinions]}
  Part:
    type: object
    required: [source, place, text]
    properties:
      source: {type: string, description: The report's path from the folder.}
      place: {type: string, description: "The source and, if it has several parts, which one this is."}
      text: string
  Claim:
    type: object
    required: [quote, claim]
    additionalProperties: false
    properties:
      quote: {type: string, maxLength: 240, description: Words copied exactly from the report.}
      claim: {type: string, maxLength: 160, description: "What they say, in one short sentence."}
  Found:
    type: object
    description: What one part has given so far, of one kind.
    required: [kind, source, place, claims, dropped, done]
    properties:
      kind: Kind
      source: string
      place: string
      claims: {type: array, items: {type: object, required: [quote, claim], properties: {quote: string, claim: string}}}
      dropped: {type: integer, minimum: 0, description: Claims that the part does not bear out.}
      done: {type: boolean, description: Whether the model has no more to give.}
  Finding:
    type: object
    required: [id, kind, source, claim, quote]
    properties: {id: integer, kind: Kind, source: string, claim: string, quote: string}
  Point:
    type: object
    required: [text, findings]
    additionalProperties: false
    properties:
      text: {type: string, maxLength: 240, description: "One sentence, without citations."}
      findings: {type: array, items: integer, minItems: 1, maxItems: 6, description: The ids of the findings behind it.}
  Listed:
    type: object
    description: A report that a source has.
    required: [id, name, company, ticker]
    properties:
      id: {type: string, minLength: 1}
      name: {type: string, minLength: 1, description: "Its title or its file's name, by which the brief cites it."}
      company: string
      ticker: {type: string, minLength: 1, description: "Or any other code that only this company has."}
  Failure:
    type: object
    description: An item that failed in a loop.
    required: [item, error]
    properties: {item: {}, error: object}
