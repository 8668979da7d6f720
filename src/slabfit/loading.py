"""`load`, for whatever was saved."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from slabfit.api import Fit, load_fit
from slabfit.base.exceptions import InputError
from slabfit.data.read.genotypes.readers import library

if TYPE_CHECKING:
    from slabfit.scans.result import Scan


def load(path: str | os.PathLike[str]) -> "Fit | Scan":
    """Read a fit that `Fit.save` wrote, or the folder of a scan, finished or not. Loading runs no code from them.

    Raises:
        InputError: The file cannot be read, is damaged, is not a saved fit or scan, or is of a newer format.
    """
    if not (isinstance(path, str | os.PathLike) and os.path.isdir(os.path.expanduser(path))):
        return load_fit(path)
    library("pyarrow", "a scan's tables", "parquet")
    from slabfit.scans.folder import Folder
    from slabfit.scans.layout import MANIFEST
    from slabfit.scans.result import Scan
    from slabfit.scans.tables import Tables

    if (folder := Folder.open(Path(path).expanduser().absolute())) is None:
        raise InputError(
            f"Cannot read {path}: it is a folder, and has no {MANIFEST} of a scan. Name a saved fit's file."
        )
    return Scan(Tables(folder))
