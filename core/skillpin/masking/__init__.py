"""Keeps secrets out of what is recorded, logged and printed."""
