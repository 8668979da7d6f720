"""Relatives whose errors are alike, where the candidates are genotypes and the model has no K, or only a part of it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import chdtrc

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.kinship.building import background, halves, has_genome
from slabfit.data.read.genotypes.background import evenly
from slabfit.models.checks.evidence import Evidence, Response
from slabfit.models.checks.regression import standardised
from slabfit.models.checks.verdict import LEVEL, Verdict, errors_argument

LEAST_MARKERS, LEAST_ROWS, MOST_ROWS = 200, 50, 1500
FIRM = 0.9
"""Effects this probable, with their stand-ins, are taken for real. The doubtful ones may be standing in for K."""
LEAST_AGREEMENT = 0.1
"""The correlation between the K of the two halves of the markers. Unrelated samples have none."""
LEAST_SHARE = 0.01
"""Of the residuals' variance, along K, beyond what independent errors have there."""


def check_relatedness(evidence: Evidence) -> Verdict | None:
    """A score test for a polygenic variance. Both halves of the genome must show it, so that one locus cannot."""
    responses = [one for one in evidence.responses if len(one.y) >= LEAST_ROWS]
    if not responses or (probe := _probe(evidence)) is None:
        return None
    kinship = evidence.design.kinship
    rows = len(evidence.rows)
    some = np.arange(rows) if rows <= MOST_ROWS else np.sort(np.random.default_rng(0).choice(rows, MOST_ROWS, False))
    estimates = probe(evidence.kept[some])
    for response in responses:
        seen = np.isin(some, response.rows)
        if seen.sum() < LEAST_ROWS:
            continue
        errors, known = _residuals(evidence, response, some[seen])
        kernels = [_beside(own[np.ix_(seen, seen)].astype(np.float32), known) for own in estimates]
        agreement = float(np.corrcoef([own[np.triu_indices(len(own), 1)] for own in (kernels[0], kernels[-1])])[0, 1])
        if agreement >= LEAST_AGREEMENT and all(_shows(own, errors, known, LEVEL / len(responses)) for own in kernels):
            rest = "" if kinship is None else f", beyond K's {len(kinship.values):,} leading eigenvectors"
            finding = (
                f"The residuals{evidence.of(response)} of related samples are alike{rest}, so a variant that relatives "
                f"share can seem to have an effect.{evidence.alone(response)}"
            )
            samples = None if kinship is None else len(kinship.counts)
            rank = f"rank={samples if samples <= 20_000 else 5 * len(kinship.values)}" if kinship and samples else ""
            others = evidence.other_errors("kinship") if evidence.given_errors and not evidence.several else []
            fits = evidence.correlation is None or evidence.several
            return Verdict(False, finding, errors_argument([f"Kinship({rank})", *others]) if fits else "")
    return Verdict(True, "The residuals of samples with similar genotypes are no more alike than the model allows.")


def _probe(evidence: Evidence) -> Callable[[Ints], list[Floats]] | None:
    """From some of the design's rows to estimates of their K."""
    design = evidence.design
    identities = evidence.design.identities
    if (kinship := design.kinship) is not None:
        return None if (probe := kinship.probe) is None else lambda rows: probe(kinship.sample[rows])
    if identities is not None and identities.genotypes is not None and has_genome(identities):
        source = background(identities.genotypes.readers)
        return (
            partial(halves, source.stack.pick(identities.places[identities.kept]))
            if source.shape[1] >= LEAST_MARKERS
            else None
        )
    stack, sd = design.markers
    if not design.complete or len(columns := np.flatnonzero(sd > 0)) < LEAST_MARKERS:
        return None
    glance = stack.take(columns[evenly(len(columns), 50)])[:, :MOST_ROWS]
    return partial(halves, stack.chosen(columns)) if _are_genotypes(glance) else None


def _are_genotypes(columns: Floats) -> bool:
    """Nearly all cells hold one of three evenly spaced values, however they are coded, or are dosages near calls."""
    covered = 0
    spaced = 0
    for column in columns:
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        common = np.argsort(-counts, kind="stable")[:3]
        own = values[np.sort(common)]
        covered += counts[common].sum()
        spaced += len(own) == 3 and abs(own[0] + own[2] - 2 * own[1]) < 1e-3 * (own[2] - own[0])
    cells = columns[~np.isnan(columns)]
    if covered >= 0.9 * len(cells) and spaced:
        return True
    return bool(cells.min() >= 0 and 1.5 < cells.max() <= 2 and np.mean(np.abs(cells - cells.round()) < 0.1) > 0.6)


def _residuals(evidence: Evidence, response: Response, rows: Ints) -> tuple[Floats, Floats]:
    """One draw's errors with the candidates' effects put back, and an orthonormal basis of what may explain them."""
    draw = len(evidence.draws) // 2
    responses, p = evidence.pip.shape
    theta = evidence.posterior.theta[evidence.draws[[draw]]].toarray().reshape(responses, p)[response.number]
    candidates = evidence.rows.candidates.pick(rows)
    places = np.searchsorted(response.rows, rows)
    fit = theta[theta != 0] @ candidates.take(np.flatnonzero(theta))
    scale = evidence.error_per_effect(response, draw, rows)
    firm = candidates.take(evidence.found(response, FIRM))
    parts = [np.ones(len(rows)), evidence.rows.named[rows].T, firm]
    if (kin := evidence.rows.kin) is not None:
        parts.append(kin.loadings[kin.sample[rows], : len(rows) // 2].T)
    vectors, sizes, _ = np.linalg.svd(np.vstack([parts[0], standardised(np.vstack(parts[1:]))]).T, full_matrices=False)
    known = vectors[:, sizes > 1e-8 * sizes[0]]
    errors = response.scores[draw, places] + (fit - fit.mean()) * scale
    return errors - known @ (errors @ known), known.astype(np.float32)


def _beside(kernel: Floats, known: Floats) -> Floats:
    """P K P less its mean eigenvalue times P, where P projects `known` out. Under independence, e'Ae has mean zero."""
    kernel = kernel / kernel.diagonal().mean()
    kernel -= known @ (known.T @ kernel)
    kernel -= kernel @ known @ known.T
    projection = np.eye(len(known), dtype=np.float32) - known @ known.T
    return kernel - projection * (np.trace(kernel) / max(np.trace(projection), 1))


def _shows(kernel: Floats, errors: Floats, known: Floats, level: float) -> bool:
    """Pearson's three-moment law for e'Ae. Its slope on A is the Haseman-Elston estimate of the polygenic share."""
    second = float(np.sum(kernel**2))
    third = float(np.sum(kernel @ kernel.T * kernel))
    if not second > 0 or not errors.any():
        return False
    score = float(errors @ kernel @ errors) / (errors @ errors) * (len(known) - known.shape[1])
    df = min(second**3 / max(third, 1e-30) ** 2, 1e6)
    return score / second >= LEAST_SHARE and chdtrc(df, max(df + score * np.sqrt(df / second), 0)) < level
