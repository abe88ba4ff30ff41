"""An engine that runs in this process, for tests."""
