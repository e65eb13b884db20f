"""Commands that skip the five seconds of importing TensorFlow: they are forked from a process that has imported it.

That process has run none of TensorFlow, and has imported only `model.runtime` of the product.
"""

import multiprocessing
import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded"])


def _run(module, arguments, cwd, env, output):
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    output.close()
    sys.stdout, sys.stderr = (open(stream, "w", buffering=1, closefd=False) for stream in (1, 2))  # noqa: SIM115
    os.chdir(cwd)
    os.environ.update(env)
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


class Forked:
    """`python -m module`, with as much of `subprocess.Popen` as the tests use. Both streams go to `stdout`."""

    def __init__(self, module, arguments, cwd, env):
        reader, writer = _CONTEXT.Pipe(duplex=False)
        with reader, writer:
            self._process = _CONTEXT.Process(target=_run, args=(module, arguments, cwd, env, writer))
            self._process.start()
            self.stdout = open(os.dup(reader.fileno()))  # noqa: SIM115

    @property
    def returncode(self):
        return self._process.exitcode

    def outlasts(self, seconds):
        self._process.join(seconds)
        return self._process.is_alive()

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def communicate(self, timeout):
        with self.stdout, ThreadPoolExecutor() as pool:
            output = pool.submit(self.stdout.read)
            self._process.join(timeout)
            self.kill()
            return output.result(), None
