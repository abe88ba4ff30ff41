"""The `${{ }}` expressions of flows and checks."""
