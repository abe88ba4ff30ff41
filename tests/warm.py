"""Runs the `skillpin` command in a fork of a Python that has already imported it.

Imports are most of what a command costs, and the tests run thousands. A fork is still a process of its own, which runs
the console script from its arguments to its exit handlers. It cannot show what the command imports, or what happens
as Python starts and frees its modules. A test of that has the mark `cold`.
"""

import atexit
import gc
import importlib
import json
import os
import re
import runpy
import select
import signal
import site
import socket
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

LIBRARIES = ["openai.resources", "pydantic_ai.models.openai", "pydantic_ai.providers.openai", "uvicorn.loops.auto"]
PLUGINS = (
    "a2a authoring cli evals http mcp planner prompt python replay server sqlite stats temporal testing web worker"
)
PACKAGES = ["skillpin", *(f"skillpin_plugins.{name}" for name in PLUGINS.split())]
NOT_PRELOADED = ["pydantic1", "pytest_plugin"]
READ_AT_START = re.compile("PYTHON|LC_|LANG|TZ|LD_|OTEL_")  # Variables that it is too late to change in a fork.


class Fork:
    """A command that runs, with those members of `subprocess.Popen` that the tests need."""

    def __init__(self, link, pipes):
        self._link = link
        self.stdin, self.stdout, self.stderr = pipes
        self.pid = _receive(link)
        self.returncode = None

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._link], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("skillpin", timeout)
            with self._link:
                self.returncode = _receive(self._link)
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, text=None, timeout=None):
        threads = ThreadPoolExecutor(3)
        threads.submit(_write, self.stdin, text or "")
        reading = [threads.submit(_read, output) for output in (self.stdout, self.stderr)]
        threads.shutdown(wait=False)
        self.wait(timeout)
        return [each.result(timeout) for each in reading]


class Starter:
    """Has the Python that is forked. That starts on first use, and ends with `close` or with this process."""

    def __init__(self, variables):
        self._variables = dict(variables)
        self._lock = threading.Lock()
        self._process = None

    def start(self, python, arguments, *, env, cwd, stdin, stdout, stderr, **others):
        """The `Fork`, or None if only a new Python would do. `arguments` begin with -m or -c."""
        variables = {name: os.fspath(value) for name, value in env.items()}
        changed = {name for name, _ in variables.items() ^ self._variables.items()}
        streams = stdin, stdout, stderr
        if others or any(map(READ_AT_START.match, changed)) or not all(map(_is_plain, streams)):
            return None
        with self._lock:
            if not self._process:
                self._begin()
            if not self._can_stand_for(str(python)):
                return None
            ours, theirs = zip(
                *(_ends(stream, is_input=not number) for number, stream in enumerate(streams)), strict=True
            )
            link, far_end = socket.socketpair()
            with far_end:
                socket.send_fds(self._link, [b"."], [far_end.fileno(), *theirs])
        for descriptor in theirs:
            os.close(descriptor)
        _send(link, {"python": str(python), "arguments": arguments, "cwd": os.path.abspath(cwd), "env": variables})
        return Fork(link, ours)

    def close(self):
        if self._process:
            self._link.close()
            self._process.communicate()

    def _begin(self):
        self._link, far_end = socket.socketpair()
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(far_end.fileno())],
                cwd=os.sep,
                env=self._variables,
                pass_fds=[far_end.fileno()],
                **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
            )
        try:
            self._imported = set(_receive(self._link))
        except EOFError:
            raise AssertionError(self._process.communicate()[1].decode()) from None

    def _can_stand_for(self, python):
        """Whether that Python would import the same: it is this one, or an `Environment` with no copy of its own."""
        if python == sys.executable:
            return True
        borrowed = next(Path(python).parents[1].glob("lib/*/site-packages/borrowed.pth"), None)
        return borrowed and self._imported.isdisjoint(name.partition(".")[0] for name in os.listdir(borrowed.parent))


def _is_plain(stream):
    """Whether it is a pipe, a file or nothing. Python sets its streams up otherwise for a terminal."""
    return stream in (subprocess.PIPE, subprocess.DEVNULL) or (hasattr(stream, "isatty") and not stream.isatty())


def _ends(stream, *, is_input):
    """The test's end of a stream, which is None unless it is a pipe, and the command's descriptor."""
    if stream == subprocess.PIPE:
        reading, writing = os.pipe()
        if is_input:
            return os.fdopen(writing, "w", encoding="utf-8"), reading
        return os.fdopen(reading, encoding="utf-8"), writing
    return None, os.open(os.devnull, os.O_RDWR) if stream == subprocess.DEVNULL else os.dup(stream.fileno())


def _read(stream):
    if not stream or stream.closed:
        return None
    with stream:
        return stream.read()


def _write(stream, text):
    if stream and not stream.closed:
        with suppress(BrokenPipeError), stream:
            stream.write(text)


def _send(link, value):
    text = json.dumps(value).encode()
    link.sendall(len(text).to_bytes(4) + text)


def _receive(link):
    size = int.from_bytes(link.recv(4, socket.MSG_WAITALL))
    if not size:
        raise EOFError("the Python that is forked has ended")
    return json.loads(link.recv(size, socket.MSG_WAITALL))


# The side of the Python that is forked


def _preload():
    for name in LIBRARIES:
        importlib.import_module(name)
    for name in PACKAGES:
        folder = Path(importlib.import_module(name).__path__[0])
        for file in sorted(folder.rglob("[!_]*.py")):
            if file.stem not in NOT_PRELOADED:
                importlib.import_module(".".join([name, *file.relative_to(folder).with_suffix("").parts]))
    gc.freeze()


def _serve(link):
    """Fork for each request. This returns only in the fork that is to be the command, with the request."""
    _send(link, [name for name in sys.modules if "." not in name])
    while descriptors := socket.recv_fds(link, 1, 4)[1]:
        if not os.fork():
            link.close()
            return _fork_and_report(socket.socket(fileno=descriptors[0]), descriptors[1:])
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def _fork_and_report(link, streams):
    """Return the request in a further fork, which gets the streams. This one sends its id, and then its exit code."""
    request = _receive(link)
    pid = os.fork()
    for number, descriptor in enumerate(streams):
        if not pid:
            os.dup2(descriptor, number)
        os.close(descriptor)
    if not pid:
        link.close()
        return request
    with suppress(OSError):
        _send(link, pid)
        _send(link, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def _become(request):
    """Make this fork what that Python is as it starts."""
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    if request["python"] != sys.executable:
        del sys.path[sys.path.index(sysconfig.get_path("purelib")) :]
        sys.executable = request["python"]
        sys.prefix = sys.exec_prefix = str(Path(sys.executable).parents[1])
        importlib.reload(sysconfig)
        site.addsitedir(sysconfig.get_path("purelib"))


def _end_without_freeing(exit_codes):
    """As the last exit handler. Freeing the modules would copy nearly every page that the fork shares."""
    if exit_codes:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        os._exit(exit_codes[0])


def _main():
    exit_codes = []
    atexit.register(_end_without_freeing, exit_codes)
    _preload()
    request = _serve(socket.socket(fileno=int(sys.argv[1])))
    _become(request)
    flag, program, *sys.argv[1:] = request["arguments"]
    try:
        if flag == "-m":
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            exec(program, {"__name__": "__main__"})
        sys.exit(0)
    except SystemExit as ending:
        if isinstance(ending.code, int):
            exit_codes.append(ending.code)
        raise


if __name__ == "__main__":
    _main()
