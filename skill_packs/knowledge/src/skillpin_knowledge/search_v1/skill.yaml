name: search
version: 1.0.0
description: Find the passages that best match a query in a folder of documents. Expired documents are never returned.
when: An answer must rest on policies, manuals or notes that are still in force.
python: ../searching.py:search_text
effects: reads
inputs:
  folder: {type: string, description: "A folder of Markdown and text files, at any depth."}
  query: {type: string, description: Words or a question.}
  limit: {type: integer, minimum: 1, default: 5, description: The most passages to return.}
  as_of: {type: string, format: date, default: null, description: The day on which documents must be valid. Today by default.}
  embeddings:
    type: string
    default: null
    description: An ONNX embedding model, by its name on Hugging Face or its folder. By default the search is by keywords.
outputs:
  passages:
    type: array
    description: The best first.
    items:
      type: object
      required: [source, text, score, valid_until]
      properties:
        source: {type: string, description: The document's path from the folder.}
        text: string
        score: {type: number, description: Higher is better. It ranks the passages of one search only.}
        valid_until: {type: [string, null], format: date, description: "The document's last valid day, if it has one."}
examples:
  - with: {folder: no such folder, query: refund}
    error: NOT_FOUND
