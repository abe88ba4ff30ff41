"""Reads a flow file (`definition`), and compiles it (`compiler`) into a plan that can run (`plan`)."""
