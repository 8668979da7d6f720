"""From the sampler's draws to a posterior in the user's units."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from slabfit.data.design.design import Design
from slabfit.models.assembly import Assembly
from slabfit.models.draws.posterior import Posterior
from slabfit.models.terms.measured import MeasuredDraws
from slabfit.models.terms.named import NamedDraws
from slabfit.models.terms.offset import OffsetDraws
from slabfit.sampler.engine.run import Sample


def posterior_of(model: Assembly, sample: Sample, chains: int, seed: int, seconds: float) -> Posterior:
    """Undo the centring and the scaling."""
    setting, columns, slab = model.setting, model.columns, model.slab
    design, basis, p = setting.design, columns.transform, len(setting.design.candidates)
    leaders = model.units.leaders(p)
    firsts = basis.starts[np.searchsorted(basis.leaders, leaders)]
    units = slab.unit_of(firsts + slab.columns * np.arange(slab.responses)[:, None])
    theta = columns.in_user_units(sample.draws["coefficients"][0], setting.scale)
    (named, *terms), noises = model.finish(sample.draws)
    assert isinstance(named, NamedDraws)
    measured = [term for term in terms if isinstance(term, MeasuredDraws)]
    if model.basis.constant is not None:
        centres = np.column_stack([theta[:, r * p : (r + 1) * p] @ columns.centre for r in range(slab.responses)])
        for term in measured:
            origin = np.concatenate([part.values.mean(axis=0) for part in design.rows.measured])
            centres += (term.slopes @ origin)[:, None]
        named = replace(named, coefficients=named.coefficients - centres[:, :, None] * model.basis.constant)

    if (centre := noises[-1].centre(np.arange(len(named.coefficients)))).any():
        constant = np.eye(len(design.named))[0] if model.basis.constant is None else model.basis.constant
        named = replace(named, coefficients=named.coefficients - centre * constant)

    shown = named
    if model.family is not None and not model.family.has_level:
        named, shown = _about_the_average_row(design, named, theta), named.without_intercept()

    notes = [note for piece in (model, *model.terms, *model.noises) for note in piece.notes]
    if len(columns.repeats):
        names = [str(model.units.name(j, design.candidates)) for j in columns.repeats[:10].tolist()] + ["..."] * (
            len(columns.repeats) > 10
        )
        notes.append(f"Left out of the candidates, because they repeat named terms: {', '.join(names)}.")
    return Posterior(
        chains=chains,
        pip=sample.pip[units],
        pip_mcse=sample.pip_mcse[units],
        theta=theta,
        named=np.concatenate([shown.coefficients, *(term.slopes[:, None] for term in measured)], axis=2),
        named_names=shown.names + tuple(name for term in measured for name in term.names),
        nuisance=sample.nuisance,
        ess={name: found.ess for name, found in sample.diagnoses.items()},
        rhat={name: found.rhat for name, found in sample.diagnoses.items()},
        terms=(named, *terms, *[OffsetDraws()] * (design.rows.offset is not None)),
        noise=tuple(noises),
        response_scale=setting.scale,
        candidate_scale=columns.scale[firsts],
        rate=None if slab.learns_rate else slab.rate,
        unsettled=tuple(sample.unsettled),
        notes=tuple(notes),
        seed=seed,
        seconds=seconds,
        errors=model.errors,
        units=model.units,
    )


def _about_the_average_row(design: Design, named: NamedDraws, theta: csr_array) -> NamedDraws:
    """With the intercept at which the named terms, the candidates and any offset add up to zero on average."""
    rows, coefficients = design.rows, named.coefficients.copy()
    offset = 0.0 if rows.offset is None else np.average(rows.offset, weights=rows.weights)
    means = np.average(rows.named[:, 1:], axis=0, weights=rows.weights) if len(named.names) > 1 else np.zeros(0)
    coefficients[:, 0, 0] = -(coefficients[:, 0, 1:] @ means + theta @ design.mean + offset)
    return replace(named, coefficients=coefficients)
