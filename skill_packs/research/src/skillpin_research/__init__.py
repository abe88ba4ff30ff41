"""The pack `research`: one brief, with checked quotes, from a folder of analyst reports."""
