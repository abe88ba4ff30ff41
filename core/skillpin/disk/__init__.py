"""The state folder, and changing several files at once."""
