"""Reading a flow, and checking it into a plan that can run."""
