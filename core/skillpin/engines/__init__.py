"""Runs that an engine has: handing them over, conducting them there, and making their attempts on any worker."""
