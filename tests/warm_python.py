"""Run Python programs without waiting for torch to be imported each time.

One interpreter imports the libraries and gensweep, and then does nothing but fork. So each program still has a process,
a folder, an environment and random numbers of its own, and leaves nothing behind for the next.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress

LIBRARIES = ["torch", "torch._dynamo", "torchvision", "sklearn.datasets", "pyarrow.dataset"]
COMMANDS = ["gensweep.orchestrator.cli", "gensweep.orchestrator.commands.train"]
# These are read when they are used. Any other may be read by an import, which here has happened already.
MAY_DIFFER = ("GENSWEEP_TEST_CUES", "HOME", "RAY_TMPDIR", "AWS_")


class WarmPython:
    def __init__(self, environment):
        self._environment, self._server = dict(environment), None

    def can_run_in(self, environment):
        differing = {name for name, _ in environment.items() ^ self._environment.items()}
        return all(name.startswith(MAY_DIFFER) for name in differing)

    def run(self, module, words, folder, environment, output, seconds=300):
        """`python -m module words…`, with all that it prints in the file `output`. Returns its exit status."""
        if self._server is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            self._server = subprocess.Popen([sys.executable, "-P", __file__], env=self._environment, **pipes)
        request = [module, list(map(str, words)), str(folder), environment, str(output)]
        self._server.stdin.write(json.dumps(request).encode() + b"\n")
        pid = None
        try:
            pid = self._answer(seconds)
            return self._answer(seconds)
        except BaseException:  # its answer would be taken for the next program's
            if pid:
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
            self.close()
            raise

    def close(self):
        if self._server:
            with self._server:
                self._server.kill()
            self._server = None

    def _answer(self, seconds):
        assert select.select([self._server.stdout], [], [], seconds)[0], "it never ended"
        answer = self._server.stdout.readline()
        assert answer, "the warm interpreter died; see its standard error"
        return int(answer)


def serve():
    for name in LIBRARIES + COMMANDS:
        importlib.import_module(name)
    gc.freeze()  # or each fork's collector would copy all of the memory
    with open(os.dup(0), "rb") as requests:
        for line in requests:
            if not (pid := os.fork()):
                module, *rest = json.loads(line)
                become(module, *rest)
                end(run_main(module))
            print(pid, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def become(module, words, folder, environment, output):
    """Make this fork what a new interpreter would be."""
    os.setsid()
    os.chdir(folder)
    os.environ.update(environment)
    for name in [name for name in os.environ if name.startswith(MAY_DIFFER) and name not in environment]:
        del os.environ[name]
    with open(os.devnull) as nothing, open(output, "w") as file:
        os.dup2(nothing.fileno(), 0)
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv, sys.orig_argv = ["-m", *words], [sys.executable, "-m", module, *words]
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    sys.modules["torch"].seed()
    sys.modules["numpy"].random.seed()


def run_main(module):
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as exit:
        if exit.code is None or isinstance(exit.code, int):
            return exit.code or 0
        print(exit.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def end(status):
    """As Python ends, but without freeing every object of torch's, which takes longer than most commands."""
    try:
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


if __name__ == "__main__":
    serve()
