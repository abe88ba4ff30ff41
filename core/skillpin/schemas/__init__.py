"""JSON Schemas: what they accept, whether a value is valid by one, and whether one fits another."""
