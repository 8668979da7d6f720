"""What the summary and the report say of a fit to several studies."""

from collections.abc import Mapping

import numpy as np

from slabfit.base.wording import counted
from slabfit.data.design.studies import Studies
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.description import Description, Listing
from slabfit.models.observations.protocol import Fitted
from slabfit.models.observations.summary.description import effect_of

MOST_VARIANTS, LEAST_PIP = 5, 0.05
"""Of those whose effects are listed by study."""


def describe(design: Studies, posterior: Posterior, parts: Mapping[str, Fitted]) -> Description:
    """`parts` are the studies."""
    each = {name: part.description for name, part in parts.items()}
    first = next(iter(each.values()))
    settings = {
        name: f"{counted(part.design.sample_count, 'sample')}. {each[name].settings['Correlations']}"
        for name, part in parts.items()
    }
    effect = f"the studies' mean of {effect_of(design.effects, design.variants is not None)}"
    joined = [_joined({name: own.listings[k] for name, own in each.items()}) for k in range(len(first.listings))]
    size = f"{counted(design.sample_count, 'sample')} in {len(parts)} studies"
    return Description(
        extent=f"summary statistics of {size}, {counted(len(design.sd), 'variant')}",
        settings={f"Study {name}": text for name, text in settings.items()},
        link=first.link,
        effect=effect,
        explanation=effect,
        assumption=f"{first.assumption} The studies are of different people, and share which variants have effects.",
        listings=(_effects(design, posterior, parts), *joined),
    )


def _joined(listings: Mapping[str, Listing]) -> Listing:
    first = next(iter(listings.values()))
    rows = [(name, *row) for name, own in listings.items() for row in own.rows]
    total = sum(own.total for own in listings.values())
    return first._replace(header=("study", *first.header), align="<" + first.align, rows=rows, total=total)


def _effects(design: Studies, posterior: Posterior, parts: Mapping[str, Fitted]) -> Listing:
    pip = posterior.pip[0]
    likely = np.argsort(-pip, kind="stable")[: np.count_nonzero(pip >= LEAST_PIP)]
    rows = []
    for j in likely[:MOST_VARIANTS]:
        cells = []
        for part, places in zip(parts.values(), design.places, strict=True):
            draws = part.posterior.theta[:, np.flatnonzero(places == j)].data
            cells.append(f"{draws.mean():#.3g} ({draws.std():#.2g})" if len(draws) else "")
        rows.append((design.candidates[j], float(pip[j]), *cells))
    return Listing(
        title="Effects by study",
        gloss="if the variant has one, with its standard deviation",
        heading="The effects in each study",
        explanation="Each is the effect that the variant has, supposing that it matters, with its standard deviation "
        "in brackets. A cell is blank where the study lacks the variant.",
        header=("variant", "probability", *parts),
        align="<>" + ">" * len(parts),
        rows=rows,
        total=len(likely),
        source="in fit.coef",
    )
