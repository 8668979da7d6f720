"""Giving a design the K that its error models ask for, or that genome-wide genotypes get by default."""

from dataclasses import replace

from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import InputError
from slabfit.data.design.design import Design
from slabfit.data.design.kinship.building import has_genome
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.kinship.model import UNSAVED, Kinship, kinship_of
from slabfit.models.options import Options

CHOSEN = (
    "Kinship() was chosen, because the genotypes are genome-wide: it allows for relatives and ancestry. "
    'errors=Normal() leaves it out; for a response of two values, give family="binomial" with it.'
)


def with_relatives(design: Design, options: Options) -> Design:
    """A subset or a loaded fit cannot compute K again, so it keeps the one that it has."""
    model = kinship_of(options.errors)
    kinship = design.kinship
    if model is None and (options.errors or len(design.responses) > 1 or design.measured):
        return design if kinship is None else design.with_kinship(None)
    if design.identities is None:
        return design if model is not None or kinship is None or kinship.default else design.with_kinship(None)
    if model is None and not has_genome(design.identities):
        return design if kinship is None else design.with_kinship(None)
    matrix, by, rank = (None, None, None) if model is None else (model.matrix, model.by, model.rank)
    if isinstance(matrix, str) and matrix.startswith(UNSAVED):
        raise InputError("A saved fit does not hold the matrix that Kinship was given. Give errors= again.")
    with single_threaded_blas():
        design = design.related(matrix, by, rank)
    assert design.kinship is not None
    return design if model else design.with_kinship(replace(design.kinship, notes=(CHOSEN, *design.kinship.notes)))


def with_chosen_kinship(errors: tuple[ErrorModel, ...], design: Design) -> tuple[ErrorModel, ...]:
    """The user's error models, after `Kinship()` if the design got its K by default."""
    if design.kinship is not None and kinship_of(errors) is None:
        return (Kinship(), *errors)
    return errors
