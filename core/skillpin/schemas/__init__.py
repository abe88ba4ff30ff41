"""JSON Schemas: what they admit, whether a value fits one, and whether one fits another."""
