"""Prepares a rerun: reads the earlier run, works out what may be reused, and names the writes that may repeat."""
