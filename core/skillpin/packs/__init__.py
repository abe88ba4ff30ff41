"""Finds packs, freezes their files, and resolves a pin to one of their skills.

In the order that data moves: `discovery`, `snapshot`, `store`, `reader`, `pack`, `registry`.
"""
