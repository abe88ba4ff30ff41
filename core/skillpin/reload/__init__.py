"""Following edits and installs while a project is open."""
