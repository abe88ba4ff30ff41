"""The console script. It pauses the garbage collector before it imports the program."""

from skillpin_plugins.cli.collector import without_garbage_collection


def main() -> None:
    """Run the command that `sys.argv` names, and exit."""
    with without_garbage_collection():
        from skillpin_plugins.cli.program import run_and_exit
    run_and_exit()
