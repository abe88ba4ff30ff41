"""The built-in plugins. They use the hooks and the public API of `skillpin`, like any other."""
