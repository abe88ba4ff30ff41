"""Runs a checked flow.

To read it in order: `runner` starts a run, `run_loop` takes it to its end, `scheduler` picks the steps that are ready,
`steps` recalls or runs one, `attempts` gets its result, `executor` calls the skill, and `step_recorder` saves it.
"""
