"""SKILL.md folders as packs, and skills as SKILL.md folders."""
