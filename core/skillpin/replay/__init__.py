"""Runs recorded calls and runs again on other code, without any side effect, and reports what differs.

`replayer.py` picks the cases and runs them. In each, `follower.py` decides for every step whether it runs or takes its
recorded result. This is in the core because it steers the scheduler, and reads the lock of each recorded run.
"""
