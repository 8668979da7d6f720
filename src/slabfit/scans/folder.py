"""A scan on disk: a manifest that says which scan it is, and a file for each finished job."""

import hashlib
import json
import re
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa

from slabfit.base.exceptions import InputError
from slabfit.base.output import atomic, require_no_input
from slabfit.base.provenance import read_manifest, require_same, running_code, write_manifest
from slabfit.results.archive import read_archive, write_archive
from slabfit.results.signals import Signals
from slabfit.scans import calls
from slabfit.scans.layout import CALL, FILES, FIRST_PASS, JOBS, MANIFEST, REPORT
from slabfit.scans.outcome import Verdict, read_candidates, read_signals, read_verdict, unweighted
from slabfit.scans.plan import ScanPlan, job_seed

FORMAT = 2
"""Format 1 has no checksum in a job's footer, and keeps its arguments otherwise. Only its own code could use those."""
CONTENTS = "the contents of the files"
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.\w+")
_DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, pa.ArrowException)


class Folder:
    """Only the process that called the scan writes here, so a cluster's workers need not see it."""

    def __init__(self, path: Path, manifest: Mapping[str, Any], part: str = JOBS) -> None:
        """`part` is the folder of its jobs."""
        self.path = path
        self.manifest = manifest
        self._part = part
        self.seed: int = manifest["settings"]["seed"]
        self.jobs: list[list[Any]] = manifest["jobs"]
        """The name, trait and region of each."""
        self._temporary = False

    @property
    def key(self) -> str:
        """What its jobs' files carry. After a first pass, it changes with what was learned."""
        marks = [self.manifest["code"], self.manifest["settings"]]
        if self._part == JOBS and self.is_annotated:
            marks.append(self.enrichment.get("digest"))
        return hashlib.sha256(json.dumps(marks).encode()).hexdigest()[:32]

    @property
    def is_annotated(self) -> bool:
        """Whether its scan has two passes."""
        return self.manifest.get("enrichment") is not None

    @property
    def enrichment(self) -> Mapping[str, Any]:
        """`Enrichment.record`. Empty without annotations, or until they have been learned."""
        return self.manifest.get("enrichment") or {}

    @property
    def first_pass(self) -> "Folder":
        """The fits from which annotations are learned."""
        return Folder(self.path, self.manifest, FIRST_PASS)

    def keep_enrichment(self, record: Mapping[str, Any]) -> None:
        """Jobs that were fitted under another now count as not yet run."""
        self.manifest = {**self.manifest, "enrichment": record}
        write_manifest(self.path / MANIFEST, **self.manifest)

    def keep_unweighted(self, number: int) -> None:
        """Let a job's first pass stand."""
        self.write(number, unweighted(self.first_pass._job(number), self.key))

    def make_temporary(self) -> None:
        """Delete it once nothing refers to it."""
        self._temporary = True
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """A temporary folder does not outlive its process, so a pickle holds the jobs' files."""
        if not self._temporary:
            return Folder, (self.path, self.manifest)
        return _unpickled, (self.manifest, {path.name: path.read_bytes() for path in self.path.glob(f"{JOBS}/[0-9]*")})

    @classmethod
    def open(cls, path: Path) -> "Folder | None":
        """The scan that is there, if one is."""
        if (manifest := read_manifest(path / MANIFEST)) is None:
            return None
        if manifest.get("format") not in range(1, FORMAT + 1):
            raise InputError(f"{path / MANIFEST} is of a newer slabfit, or of none. Upgrade, or choose another folder.")
        return cls(path, manifest)

    @classmethod
    def claim(
        cls, path: Path, kind: str, call: calls.Call, plan: ScanPlan, keep_data: bool, is_temporary: bool
    ) -> "Folder":
        """Resume the scan that is there, or start this one. A temporary folder does not record the call."""
        seed = call["options"].seed
        max_time = float(call["options"].max_time)
        earlier = cls.open(path)
        for name in (*FILES, JOBS, FIRST_PASS):
            require_no_input(path / name, plan.files)
            if earlier is None and (path / name).exists():
                raise InputError(f"{path} holds no scan, and one would overwrite its {name}. Choose another folder.")
        for file in plan.files:
            if any(file.resolve().is_relative_to((path / part).resolve()) for part in (JOBS, FIRST_PASS)):
                raise InputError(f"{file} lies where the scan writes its jobs. Move it, or choose another folder.")
        stamps = {} if is_temporary else _stamps(plan.files, earlier.manifest["files"] if earlier else {})
        settings = {"kind": kind} | ({} if is_temporary else _settings(call, stamps))
        enrichment = {}
        if earlier is not None and earlier._has_results():
            seed = earlier.seed if seed is None else seed
            require_same(earlier.manifest, settings | {"seed": seed}, f"{path} holds a scan")
            earlier._require_time(max_time)
            enrichment = earlier.enrichment
        elif earlier is not None:
            # Its call is likely being corrected, and its tables would mislead.
            for stale in (path / name for name in FILES if name != MANIFEST):
                with suppress(OSError):
                    stale.unlink()
        write_manifest(
            path / MANIFEST,
            settings | {"seed": secrets.randbits(32) if seed is None else seed},
            format=FORMAT,
            title=plan.title,
            files=stamps,
            max_time=max_time,
            enrichment=enrichment if "annotations" in call else None,
            jobs=[[job.name, job.trait, job.region and str(job.region)] for job in plan.jobs],
        )
        folder = cls.open(path)
        assert folder is not None
        if is_temporary:
            folder.make_temporary()
        else:
            arguments = calls.flattened(call)
            withheld = calls.withheld(arguments, keep_data)
            with atomic(path / CALL) as partial:
                write_archive(calls.as_records({n: own for n, own in arguments.items() if n not in withheld}), partial)
        return folder

    def _require_time(self, max_time: float) -> None:
        """`Scan.fit` could not repeat a job in less time than it had."""
        if max_time < (had := self.manifest["max_time"]):
            raise InputError(
                f"{self.path} holds a scan of other data or options. What differs: max_time. Give {had:g} to resume "
                "it, or more to fit its unconverged jobs again."
            )

    def own_files(self) -> Iterator[Path]:
        """All but the report."""
        yield from (self.path / name for name in FILES if name != REPORT)
        for folder in (self, self.first_pass):
            yield from map(folder._job, range(len(self.jobs)))

    def call(self, given: Mapping[str, Any]) -> calls.Call:
        """The arguments that made the scan, if the same code is running. `given` has those that the folder lacks."""
        if self.manifest["code"] != running_code():
            raise InputError(
                f"A job is fitted again to give its Fit, and this scan was made by other code: {self.manifest['code']}"
                ". This gives other draws. Install that, or call slabfit.fit for the job."
            )
        try:
            arguments = calls.from_records(read_archive(self.path / CALL))
        except (*_DAMAGE, BadZipFile) as error:
            raise InputError(f"{self.path / CALL} is damaged or gone ({error}). Run the scan again.") from None
        self.require_same(given)
        arguments |= given
        known = (*arguments, "kind", "annotations", CONTENTS)
        if lacking := [name for name in self.manifest["settings"] if name not in known]:
            raise InputError(
                f"{self.path} has no copy of what the scan was given in memory. Give it again, as in "
                f"fit(job, {', '.join(f'{name}=...' for name in lacking)}), or scan with keep_data=True."
            )
        return calls.assembled(arguments)

    def require_same(self, given: Mapping[str, Any]) -> None:
        """Refuse arguments that are not the scan's own. A temporary folder does not know them."""
        for name, value in given.items():
            if not self._temporary and calls.digest(name, value) != self.manifest["settings"].get(name):
                raise InputError(f"{name}= is not what the scan was given. Give the same, or call slabfit.fit.")

    def require_unchanged(self, plan: ScanPlan) -> None:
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
            return self._own_verdict(number)
        except _DAMAGE:
            return None

    def _own_verdict(self, number: int) -> Verdict:
        """A job's seed follows from its name, and so tells its file from the others'."""
        found = read_verdict(self._job(number), checksummed=self.manifest["format"] > 1)
        if found["key"] != self.key:
            raise ValueError("another scan has replaced it")
        if "seed" in found and found["seed"] != job_seed(self.seed, self.jobs[number][0]):
            raise ValueError("it is another job's")
        return found

    def succeeded(self, number: int) -> bool:
        """Whether the job gave a fit, and its file is sound."""
        try:
            return "sets" in (self.verdict(number) or ()) and self.candidates(number) is not None
        except InputError:
            return False

    def is_finished(self, number: int, max_time: float) -> bool:
        """Whether it succeeded, and either converged or had as much time."""
        verdict = self.verdict(number)
        return bool(verdict and self.succeeded(number) and (verdict["converged"] or verdict["max_time"] >= max_time))

    def candidates(self, number: int) -> pa.Table:
        """The rows of a job that gave a fit."""
        return self._read(number, read_candidates)

    def signals(self, number: int) -> Signals | None:
        """Those of a job that gave a fit, if it kept any."""
        return self._read(number, read_signals)

    def _read(self, number: int, reader: Callable[[Path], Any]) -> Any:
        try:
            self._own_verdict(number)
            return reader(self._job(number))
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
        written = any((self.path / name).exists() for name in FILES if name not in (MANIFEST, CALL))
        fitted = any(map(self.succeeded, numbers)) or any(map(self.first_pass.succeeded, numbers))
        return fitted or (written and not all(map(self.verdict, numbers)))

    def _partials(self) -> Iterator[Path]:
        for folder in (self.path, self.path / JOBS, self.path / FIRST_PASS):
            yield from (path for path in folder.glob(".*") if _PARTIAL.fullmatch(path.name))

    def _job(self, number: int) -> Path:
        """By number, since a name is the user's text."""
        return self.path / self._part / f"{number + 1:06d}.parquet"

    @staticmethod
    def _write(path: Path, content: bytes) -> None:
        with atomic(path) as partial:
            path.parent.mkdir(exist_ok=True)
            partial.write_bytes(content)


def _unpickled(manifest: Mapping[str, Any], jobs: dict[str, bytes]) -> Folder:
    folder = Folder(Path(tempfile.mkdtemp(prefix="slabfit-")), manifest)
    folder.make_temporary()
    for name, content in jobs.items():
        folder._write(folder.path / JOBS / name, content)
    return folder


def _settings(call: calls.Call, stamps: dict[str, list[Any]]) -> dict[str, Any]:
    """A digest of each argument that decides the numbers, so that a refusal can name those that differ."""
    arguments = calls.flattened(call) | {"threads": None, "progress": False, "seed": None, "max_time": None}
    arguments[CONTENTS] = " ".join(stamp[-1] for stamp in stamps.values())
    return {name: calls.digest(name, value) for name, value in arguments.items()}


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
