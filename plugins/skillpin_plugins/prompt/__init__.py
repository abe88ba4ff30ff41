"""The kind `prompt:`."""
