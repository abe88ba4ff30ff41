"""Environments of their own for isolated packs."""
