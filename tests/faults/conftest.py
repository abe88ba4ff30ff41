import resource

import pytest

from kit import finish

MB = 2**20


@pytest.fixture
def capped(project):
    """Runs the real command with `--json`, where the system ends it past so much memory or processor time."""

    def command(*arguments, mb=600, seconds=20):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (mb * MB, mb * MB))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

        process = project.start(*arguments, "--json", preexec_fn=cap)
        outcome = finish(process, seconds=30 * seconds)
        assert outcome.code in (0, 1, 2, 3), outcome.err
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    project.skill("echo", "inputs: {x: {}}\noutputs: {x: {}}", "async def main(x): return {'x': x}")
    return command
