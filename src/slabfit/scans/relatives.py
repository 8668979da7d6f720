"""`Kinship` in a scan: its files go to the workers as paths, and K is decomposed once for all of them."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from slabfit.data.read.genotypes.background import is_genome_wide
from slabfit.data.read.genotypes.opening import Genotypes, is_genotypes
from slabfit.data.read.kinship import kinship_files
from slabfit.models.kinship.model import kinship_of
from slabfit.models.options import Options
from slabfit.scans.panel import Panel


def for_sending(options: Options) -> Options:
    """With paths that hold in any process."""

    def located(matrix: Any) -> Any:
        if isinstance(matrix, Genotypes):
            return Panel.of(matrix)
        if is_genotypes(matrix):
            return [str(path) for path in Panel.of(matrix).paths]
        return os.path.abspath(os.path.expanduser(matrix)) if isinstance(matrix, str) else matrix

    return _with_matrix(options, located)


def as_received(options: Options) -> Options:
    """With the genotypes opened that `for_sending` closed."""
    return _with_matrix(options, lambda matrix: matrix.window(None, None) if isinstance(matrix, Panel) else matrix)


def files_of_k(options: Options) -> tuple[Path, ...]:
    """Those that `Kinship` was given."""
    matrix = getattr(kinship_of(options.errors), "matrix", None)
    if isinstance(matrix, Panel) or is_genotypes(matrix):
        return (matrix if isinstance(matrix, Panel) else Panel.of(matrix)).files
    return kinship_files(Path(matrix)) if isinstance(matrix, str) else ()


def may_have_k(options: Options, candidates: Any) -> bool:
    """Whether it was asked for, or may be chosen."""
    if options.errors:
        return kinship_of(options.errors) is not None
    return isinstance(candidates, Panel) and is_genome_wide(candidates.readers)


def _with_matrix(options: Options, change: Callable[[Any], Any]) -> Options:
    if (model := kinship_of(options.errors)) is None:
        return options
    changed = replace(model, matrix=change(model.matrix))
    return replace(options, errors=tuple(changed if own is model else own for own in options.errors))
