"""MCP, in both directions."""
