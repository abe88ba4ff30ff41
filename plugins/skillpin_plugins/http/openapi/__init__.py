"""`import openapi`: writes a pack of `http` skills from an OpenAPI description.

`description` reads the file, and `operations` lists what it offers. `importing` chooses among them. `drafts` makes a
skill of each, from its `requests`, `responses` and `schemas`. `writing` puts those in the pack, with their `bumps`.
"""
