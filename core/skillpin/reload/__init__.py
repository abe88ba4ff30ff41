"""Follows edits and installs while a project is open.

`watcher` notices changes, `reloader` decides when to act on them, and `reload` builds the next workspace.
"""
