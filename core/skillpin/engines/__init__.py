"""Runs on an engine, such as Temporal, which takes them out of the process that starts them.

- `engine`: what a plugin implements. It carries JSON between the three parts below, and never looks inside.
- `client`: in the process that starts or answers a run. It keeps a copy of the run in the project's journal.
- `driver`: the scheduler of one run, which the engine hosts, and may replay. It plans from a `manifest`.
- `worker`: makes one attempt for a driver, on any machine.
- `messages` has the types of that JSON, and `bundles` converts between it and a journal's rows.
"""
