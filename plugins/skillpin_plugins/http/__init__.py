"""The kind `http:`."""
