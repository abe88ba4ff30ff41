"""`python -m skillpin`: runs the console script, which a plugin provides."""

from importlib.metadata import distribution

if __name__ == "__main__":
    distribution("skillpin").entry_points.select(group="console_scripts")["skillpin"].load()()
