"""Reads YAML files, and keeps the place of every value for faults."""
