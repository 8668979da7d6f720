"""A scan on disk: a manifest that says which scan it is, and a file for each finished job."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from slabfit.exceptions import InputError
from slabfit.output import atomic, require_no_input
from slabfit.provenance import read_manifest, require_same, running_code, write_manifest
from slabfit.scans import calls
from slabfit.scans.layout import FILES, INPUTS, JOBS, MANIFEST, REPORT
from slabfit.scans.outcome import Verdict, read_candidates, read_verdict
from slabfit.scans.plan import Plan

FORMAT = 1
COPIED_BYTES = 32 * 2**20
"""Arguments in memory are copied into the folder if they take no more, so that a loaded scan can fit a job again."""
CONTENTS = "the contents of the files"
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.\w+")
_DAMAGE = (OSError, ValueError, KeyError, TypeError, pa.ArrowException)


class Folder:
    """Only the process that called the scan writes here, so a cluster's workers need not see it."""

    def __init__(self, path: Path, manifest: Mapping[str, Any]) -> None:
        self.path, self.manifest = path, manifest
        self.key = hashlib.sha256(json.dumps([manifest["code"], manifest["settings"]]).encode()).hexdigest()[:32]
        self.seed: int = manifest["settings"]["seed"]
        self.jobs: list[list[Any]] = manifest["jobs"]
        """The name, trait and region of each."""

    @classmethod
    def open(cls, path: Path) -> "Folder | None":
        """The scan that is there, if one is."""
        if (manifest := read_manifest(path / MANIFEST)) is None:
            return None
        if manifest.get("format") != FORMAT:
            raise InputError(f"{path / MANIFEST} is of a newer slabfit, or of none. Upgrade, or choose another folder.")
        return cls(path, manifest)

    @classmethod
    def claim(cls, path: Path, kind: str, call: dict[str, Any] | None, plan: Plan, seed: int | None) -> "Folder":
        """Resume the scan that is there, or start this one. A temporary folder needs no `call`."""
        earlier = cls.open(path)
        for name in (*FILES, JOBS, INPUTS):
            require_no_input(path / name, plan.files)
            if earlier is None and (path / name).exists():
                raise InputError(f"{path} holds no scan, and one would overwrite its {name}. Choose another folder.")
        stamps = {} if call is None else _stamps(plan.files, earlier.manifest["files"] if earlier else {})
        settings = {"kind": kind} | ({} if call is None else _settings(call, stamps))
        if earlier is not None and earlier._has_results():
            seed = earlier.seed if seed is None else seed
            require_same(earlier.manifest, settings | {"seed": seed}, f"{path} holds a scan")
        elif earlier is not None:
            # Its call is likely being corrected, and its tables would mislead.
            for stale in (*(path / name for name in FILES if name != MANIFEST), *path.glob(f"{INPUTS}/{'?' * 32}.*")):
                with suppress(OSError):
                    stale.unlink()
        stored: dict[str, calls.Stored] = {}
        write_manifest(
            path / MANIFEST,
            settings | {"seed": secrets.randbits(32) if seed is None else seed},
            format=FORMAT,
            title=plan.title,
            files=stamps,
            call=calls.describe(call, stored),
            jobs=[[job.name, job.trait, job.region and str(job.region)] for job in plan.jobs],
        )
        folder = cls.open(path)
        assert folder is not None
        if sum(map(_size, stored.values())) <= COPIED_BYTES:
            for name, value in stored.items():
                folder._write(path / INPUTS / name, calls.as_bytes(value))
        return folder

    @property
    def own_files(self) -> list[Path]:
        """The manifest and the tables."""
        return [self.path / name for name in FILES if name != REPORT]

    def call(self) -> dict[str, Any]:
        """The arguments that made the scan, if the same code is running."""
        if self.manifest["code"] != running_code():
            raise InputError(
                f"A job is fitted again to give its Fit, and this scan was made by other code: {self.manifest['code']}"
                ". This gives other draws. Install that, or call slabfit.fit for the job."
            )

        def fetch(name: str) -> calls.Stored:
            try:
                return calls.from_file(self.path / INPUTS / Path(name).name)
            except _DAMAGE:
                raise InputError(
                    f"{self.path} has no copy of the data that the scan was given in memory. Call the scan again with "
                    "the same arguments: it finds its jobs done, and its result can give their fits."
                ) from None

        return calls.restore(self.manifest["call"], fetch)

    def require_unchanged(self, plan: Plan) -> None:
        """Refuse files that are not as the scan read them."""
        known = self.manifest["files"]
        now = _stamps(plan.files, known) if known else {}
        if changed := [name for name, stamp in now.items() if known.get(name, [None])[-1] != stamp[-1]]:
            raise InputError(f"{changed[0]} has changed since the scan. Restore it, or scan again into another folder.")

    def write(self, number: int, content: bytes) -> None:
        """Keep a job, whole or not at all."""
        self._write(self._job(number), content)

    def verdict(self, number: int) -> Verdict | None:
        """None if the job is yet to be run."""
        try:
            found = read_verdict(self._job(number))
            return found if found["key"] == self.key else None
        except _DAMAGE:
            return None

    def succeeded(self, number: int) -> bool:
        """Whether the job gave a fit, and its file is sound."""
        try:
            return "sets" in (self.verdict(number) or ()) and self.candidates(number) is not None
        except InputError:
            return False

    def candidates(self, number: int) -> pa.Table:
        """The rows of a job that gave a fit."""
        try:
            return read_candidates(self._job(number), self.key)
        except _DAMAGE as error:
            raise InputError(f"{self._job(number)} is damaged or gone ({error}). Run the scan again.") from None

    def tidy(self, began: float) -> None:
        """Remove the halves of files that a killed run left before this one `began`."""
        for path in self._partials():
            with suppress(OSError):
                if path.stat().st_mtime < began:
                    path.unlink()

    def _has_results(self) -> bool:
        """Whether a job gave a fit, or tables have outlived the files of jobs that may have."""
        numbers = range(len(self.jobs))
        written = any((self.path / name).exists() for name in FILES if name != MANIFEST)
        return any(map(self.succeeded, numbers)) or (written and not all(map(self.verdict, numbers)))

    def _partials(self) -> Iterator[Path]:
        for folder in (self.path, self.path / JOBS, self.path / INPUTS):
            yield from (path for path in folder.glob(".*") if _PARTIAL.fullmatch(path.name))

    def _job(self, number: int) -> Path:
        """By number, since a name is the user's text."""
        return self.path / JOBS / f"{number + 1:06d}.parquet"

    @staticmethod
    def _write(path: Path, content: bytes) -> None:
        with atomic(path) as partial:
            path.parent.mkdir(exist_ok=True)
            partial.write_bytes(content)


def _settings(call: dict[str, Any], stamps: dict[str, list[Any]]) -> dict[str, Any]:
    """A digest of each argument that decides the numbers, so that a refusal can name those that differ."""
    given = {name: value for name, value in call.items() if name != "options"}
    given |= vars(replace(call["options"], threads=None, progress=False, seed=None))
    texts = {name: json.dumps(calls.describe(value, None)) for name, value in given.items()}
    texts[CONTENTS] = " ".join(stamp[-1] for stamp in stamps.values())
    return {name: hashlib.sha256(text.encode()).hexdigest()[:32] for name, text in texts.items()}


def _stamps(files: tuple[Path, ...], known: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """Each file's size, times and digest. One that has not been touched since it was `known` is not read again."""
    stamps = {}
    for path in filter(Path.is_file, files):
        try:
            status = path.stat()
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            if (earlier := known.get(str(path), []))[:-1] == stamp:
                stamps[str(path)] = earlier
                continue
            with path.open("rb") as file:
                stamps[str(path)] = [*stamp, hashlib.file_digest(file, "sha256").hexdigest()]
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return stamps


def _size(value: calls.Stored) -> int:
    return value.nbytes if isinstance(value, np.ndarray) else int(value.memory_usage().sum())
