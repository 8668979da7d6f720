"""The Python side of the protocol in __init__.py."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np


def load_data(*packages: str) -> tuple[np.ndarray, np.ndarray]:
    """The matrix, column-major, and the first response."""
    if len(sys.argv) == 2:
        print(", ".join(f"{package} {version(package)}" for package in packages))
        sys.exit()
    x, y = (np.fromfile(Path(sys.argv[1], name)).reshape(-1, int(sys.argv[2])).T for name in "xy")
    return x, y[:, 0]


@contextmanager
def timed() -> Iterator[dict]:
    """A dict that holds the block's wall and CPU seconds once it has ended."""
    spent = {}
    wall, cpu = time.perf_counter(), time.process_time()
    yield spent
    spent.update(wall=time.perf_counter() - wall, cpu=time.process_time() - cpu)


def serve(respond: Callable[..., dict]) -> None:
    """Answer requests until the input ends."""
    print("\n@end", flush=True)
    for line in sys.stdin:
        for name, values in respond(*map(int, line.split())).items():
            print(f"\n@{name}", *np.ravel(values).tolist())
        print("@end", flush=True)
