"""The pack `knowledge`: passages from the documents in a folder that are still valid."""
