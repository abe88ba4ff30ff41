"""Runs the `examples` of skills and flows, for `skillpin test`, `skillpin dev` and pytest."""
