"""Peers that are commands: GEMMA and PLINK 2, from the system's packages."""

import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

from benchmarks.settings import Unavailable

COMMANDS = {"GEMMA": ("gemma", "-h"), "PLINK 2": ("plink2", "--version")}


def _program(name: str) -> str:
    if (found := shutil.which(COMMANDS[name][0])) is None:
        raise Unavailable(f"{name} is not on the PATH: apt-get install {COMMANDS[name][0]}.")
    return found


def version(name: str) -> str:
    """The version that it reports."""
    text = subprocess.run([_program(name), COMMANDS[name][1]], capture_output=True, text=True).stdout
    return re.search(r"[0-9]+\.[0-9][^\s,]*", text)[0]


def cpu_seconds(name: str, arguments: str, folder: Path) -> float:
    """Run it in `folder` on one thread."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    subprocess.run(
        [_program(name), *arguments.split()], cwd=folder, env=os.environ | limits, check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
