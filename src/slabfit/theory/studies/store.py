"""Finished fits on disk: one small file each, named after all that determines it."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from slabfit.base.exceptions import InputError
from slabfit.base.output import atomic
from slabfit.base.provenance import read_manifest, require_same, write_manifest
from slabfit.theory.studies.grid import Grid, Replicate

MANIFEST = "study.json"
SETTINGS = ("p", "s", "chains", "draws", "seed")
"""Those that all of a folder's fits share. Further models, priors, sizes and replicates only add fits."""


class Store:
    """A folder of measurements, which studies of the same code and `SETTINGS` share."""

    def __init__(self, folder: Path, grid: Grid) -> None:
        self.folder = folder
        settings = {name: getattr(grid, name) for name in SETTINGS}
        if not any(folder.glob("*-*.json")):
            write_manifest(folder / MANIFEST, settings)
        elif (manifest := read_manifest(folder / MANIFEST)) is None:
            raise InputError(f"{folder} holds a study made by other code. Choose another folder, or delete that one.")
        else:
            require_same(manifest, settings, f"{folder} holds a study")

    def _path(self, job: Replicate) -> Path:
        key = json.dumps(asdict(job) | {"max_time": None}, sort_keys=True)
        return self.folder / f"{job.model}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"

    def read(self, job: Replicate) -> dict[str, float] | None:
        """A job's measurements, or None if it is yet to be run, its file is damaged, or it may now have more time."""
        try:
            record = json.loads(self._path(job).read_text(encoding="utf-8"))
            settled = record["measures"]["converged"] or record["job"]["max_time"] >= job.max_time
            return dict(record["measures"]) if settled else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, job: Replicate, measures: dict[str, float]) -> None:
        """Keep a job's measurements."""
        record = {"job": asdict(job), "measures": measures}
        with atomic(self._path(job)) as path:
            path.write_text(json.dumps(record), encoding="utf-8")
