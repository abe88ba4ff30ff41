"""Turns a request, or a failed run, into an ordinary pinned flow that has passed `check`."""
