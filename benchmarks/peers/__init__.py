"""Other programs, each in a process of its own that loads the data once and then answers requests.

A request is one line of numbers. An answer is lines of `@name number ...` closed by `@end`. Each program
times itself, so that starting and loading are not counted.
"""

import math
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.settings import Unavailable
from slabfit.base.arrays import Floats

HERE = Path(__file__).parent
HOME = Path(os.environ.get("SLABFIT_PEERS", HERE.parent / ".peers"))
PROGRAMS = {
    "susieR": (HOME / "r/bin/Rscript", "susie.R"),
    "susie_rss": (HOME / "r/bin/Rscript", "susie_rss.R"),
    "susie": (HOME / "r/bin/Rscript", "susie_windows.R"),
    "mgcv": (HOME / "r/bin/Rscript", "mgcv.R"),
    "coloc": (HOME / "r/bin/Rscript", "coloc.R"),
    "sushie": (HOME / "sushie/bin/python", "ancestries.py"),
    "glmnet": (HOME / "glmnet/bin/Rscript", "glmnet.R"),
}


class Peer:
    """A running program."""

    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        self.name = name
        self._process = process

    def ask(self, *request: float, limit: float = 3600) -> dict[str, Floats]:
        """Send a request and return the answer's arrays. After `limit` seconds, raise TimeoutError."""
        print(*request, file=self._process.stdin, flush=True)
        return self.answer(limit)

    def allow(self, seconds: float) -> None:
        """Have the system end the program once it has used at least so many more CPU seconds."""
        process = psutil.Process(self._process.pid)
        limit = math.ceil(sum(process.cpu_times()[:2]) + seconds)
        process.rlimit(psutil.RLIMIT_CPU, (limit, limit))

    def answer(self, limit: float) -> dict[str, Floats]:
        """Read the next answer. A program that runs out of time is ended."""
        expired = threading.Event()
        timer = threading.Timer(limit, lambda: (expired.set(), self._process.kill()))
        timer.start()
        arrays = {}
        try:
            for line in self._process.stdout:
                if line.startswith("@"):
                    name, *numbers = line[1:].split()
                    if name == "end":
                        return arrays
                    arrays[name] = np.array(numbers, dtype=float)
        finally:
            timer.cancel()
        if expired.is_set():
            raise TimeoutError(f"{self.name} did not answer within {limit:g} s.")
        raise RuntimeError(f"{self.name} ended with status {self._process.wait()}.")


def _command(name: str) -> list[str]:
    interpreter, script = PROGRAMS[name]
    if not interpreter.exists():
        raise Unavailable(f"{name} is not in {HOME}: run benchmarks/install_peers.sh, or set SLABFIT_PEERS.")
    return [str(interpreter), script]


def version(name: str) -> str:
    """The version that a program reports. Raises Unavailable if it is not installed."""
    return subprocess.check_output([*_command(name), "--version-only"], cwd=HERE, text=True).strip()


@contextmanager
def start(name: str, x: Floats, y: Floats, threads: int) -> Iterator[Peer]:
    """Run a program on the matrix `x` and on `y`, which holds one response or one in each column."""
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
    with tempfile.TemporaryDirectory() as folder:
        np.asarray(x, dtype=float).T.tofile(Path(folder, "x"))
        np.asarray(y, dtype=float).T.tofile(Path(folder, "y"))
        with subprocess.Popen(
            [*_command(name), folder, str(len(x))],
            cwd=HERE,
            env=os.environ | limits | {"TMPDIR": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                peer = Peer(name, process)
                peer.answer(limit=3600)
                yield peer
            finally:
                process.kill()
