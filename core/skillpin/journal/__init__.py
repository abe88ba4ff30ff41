"""The record of runs and their steps."""
