"""A project at one moment: its settings, its packs, and their check."""
