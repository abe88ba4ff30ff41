name: similarity
version: 1.0.0
description: Measure how close a text is in meaning to each of some others, with an embedding model.
python: similarity.py:similarity
effects: reads
inputs:
  text: {type: string, description: The model reads the first 512 tokens of each text.}
  others: string[]
  embeddings: {type: string, description: "An embedding model, by its name on Hugging Face or its folder."}
outputs:
  cosines: {type: "number[]", description: "For each of the others: 1 for the same meaning, about 0 for an unrelated one."}
