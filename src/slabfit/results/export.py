"""A fit's draws for ArviZ."""

from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.models.draws.labels import as_names
from slabfit.results.result import Result

LEAST_PIP, MOST_CANDIDATES = 0.01, 500


def to_arviz(fit: Result, names: Any) -> Any:
    """`coef`, by term and any response, and a variable for each nuisance parameter."""
    try:
        import arviz
    except ImportError as error:
        raise InputError('to_arviz() needs ArviZ: pip install "slabfit[arviz]".') from error
    design = fit.design
    posterior = fit.posterior
    responses = fit.effects.design.responses
    if names is None:
        likely = fit.pip_any[fit.pip_any >= LEAST_PIP].nlargest(MOST_CANDIDATES)
        names = fit.pip_any.index[fit.pip_any.index.isin(likely.index)]
    terms = list(dict.fromkeys([*posterior.named_names, *map(str, as_names(names))]))
    if strangers := pd.Index(terms).difference([*posterior.named_names, *design.listed_names]).tolist():
        raise InputError(f"to_arviz() takes the names of candidates, and {strangers[0]!r} is not one.")
    runs = (posterior.chains, len(posterior.named) // posterior.chains)
    several = len(responses) > 1
    coef = fit.draws(terms).to_numpy().reshape(*runs, len(terms), len(responses))
    # A slash would make a path of a variable's name.
    draws = {name.replace("/", " over "): values.reshape(runs) for name, values in posterior.nuisance.items()}
    groups = {"posterior": {"coef": coef if several else coef[..., 0]} | draws}
    if design.has_rows:
        y = fit.samples.rows.y
        groups["observed_data"] = {"y": np.array(y if y.shape[1] > 1 else y[:, 0])}
    labels: dict[str, Any] = {
        "coords": {"term": terms, "response": list(responses)},
        "dims": {"coef": ["term"] + ["response"] * several, "y": ["row"] + ["response"] * (len(design.responses) > 1)},
    }
    # Version 0 takes the groups as keywords, and would misread version 1's form without a word.
    build: Any = arviz.from_dict
    return build(**groups, **labels) if arviz.__version__.startswith("0.") else build(groups, **labels)
