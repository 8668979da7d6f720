"""`slabfit demo`: real predictors among thousands of decoys, with nothing to download."""

from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import click

import slabfit as sf
from slabfit.base.output import SAVED_FIT
from slabfit.cli.fit import finish
from slabfit.cli.folder import COEFFICIENTS, REPORT, check_destination
from slabfit.cli.terminal import plain_warnings, say

if TYPE_CHECKING:
    import pandas as pd

DECOYS = 2000

_MEASUREMENTS = {
    "bp": "blood_pressure",
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol_ratio",
    "s5": "log_triglycerides",
    "s6": "glucose",
}


def diabetes_with_decoys(seed: int) -> "pd.DataFrame":
    """scikit-learn's diabetes data, the products of its centred columns, and copies of all those shuffled."""
    import numpy as np
    import pandas as pd
    from sklearn.datasets import load_diabetes

    measured, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    measured = measured.rename(columns=_MEASUREMENTS)
    centred = measured - measured.mean()
    real = measured.assign(**{f"{a}:{b}": centred[a] * centred[b] for a, b in combinations(measured, 2)})
    copies = real.to_numpy()[:, np.arange(DECOYS) % real.shape[1]]
    shuffled = np.random.default_rng(seed).permuted(copies, axis=0)
    decoys = pd.DataFrame(shuffled, columns=[f"decoy{j + 1}" for j in range(DECOYS)])
    return pd.concat([progression.rename("progression"), real, decoys], axis=1)


@click.command()
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Also write the results here.")
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True, help="For the decoys and the fit.")
def demo(out: Path | None, seed: int) -> None:
    """Find what predicts diabetes progression among 2,000 decoys."""
    if out is not None:
        check_destination([out / name for name in (COEFFICIENTS, REPORT, SAVED_FIT)], [])
    table = diabetes_with_decoys(seed)
    say(
        f"Diabetes progression in {len(table)} patients (Efron, Hastie, Johnstone and Tibshirani, 2004).\n"
        f"The candidates: 10 measurements, their 45 interactions, and {DECOYS:,} decoys, which are\n"
        "copies of those columns with the rows shuffled.\n\n"
        f'    fit = sf.fit("progression ~ .", table, seed={seed})\n'
    )
    with plain_warnings():
        result = sf.fit("progression ~ .", table, seed=seed)
        is_decoy = result.pip.index.str.startswith("decoy")
        found = [name for name in result.selected() if not name.startswith("decoy")]
        say(
            f"Real predictors selected: {', '.join(found) or 'none'}.\n"
            f"Decoys selected: {len(result.selected()) - len(found)} of {DECOYS:,}. "
            f"The likeliest has probability {result.pip[is_decoy].max():.2f}.\n"
        )
        finish(result, out, as_json=False, keep_data=False)
