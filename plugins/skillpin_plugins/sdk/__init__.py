"""Helpers that built-in and outside plugins share."""
