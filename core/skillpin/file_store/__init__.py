"""Keeps the bytes of files outside the journal, each once, for as long as anything holds them."""
