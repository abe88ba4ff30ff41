"""Finding packs, freezing them, and resolving a pin to one of their skills."""
