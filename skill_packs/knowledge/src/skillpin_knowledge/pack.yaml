name: knowledge
version: 1.1.0
description: Passages from the documents in a folder that are still valid.
