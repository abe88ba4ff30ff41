"""Locking, syncing, comparing and moving versions."""
