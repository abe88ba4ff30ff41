"""The commands on versions: `lock`, `sync`, `diff` and `upgrade`."""
