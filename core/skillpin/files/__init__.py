"""A file as a value. Isolated workers import this package, so it needs nothing but the standard library."""
