"""Reads and writes SKILL.md files, the format of Agent Skills."""
