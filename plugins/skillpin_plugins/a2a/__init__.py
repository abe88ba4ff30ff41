"""A2A, in both directions."""
