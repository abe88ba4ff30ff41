"""Running a plan, and the record of it."""
