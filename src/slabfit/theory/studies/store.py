"""Finished fits on disk: one small file each, named after all that determines it."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from slabfit.exceptions import InputError
from slabfit.output import atomic
from slabfit.theory.studies.grid import Job
from slabfit.version import __version__


class Store:
    """A folder of measurements, which any number of studies may share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error

    def _path(self, job: Job) -> Path:
        key = json.dumps([__version__, asdict(job)], sort_keys=True)
        return self.folder / f"{job.model}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"

    def read(self, job: Job) -> dict[str, float] | None:
        """A job's measurements, or None if it is yet to be run or its file is damaged."""
        try:
            return dict(json.loads(self._path(job).read_text(encoding="utf-8"))["measures"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, job: Job, measures: dict[str, float]) -> None:
        """Keep a job's measurements."""
        record = {"version": __version__, "job": asdict(job), "measures": measures}
        with atomic(self._path(job)) as path:
            path.write_text(json.dumps(record), encoding="utf-8")
