"""Whether the model suits the data. Each check is one file, with one function from `Evidence` to a `Verdict`."""

import numpy as np
import pandas as pd

from slabfit.models.checks.curvature import check_curvature
from slabfit.models.checks.evidence import Evidence
from slabfit.models.checks.groups import check_groups
from slabfit.models.checks.influence import check_influence
from slabfit.models.checks.relatedness import check_relatedness
from slabfit.models.checks.serial import check_serial
from slabfit.models.observations.cox.check_hazards import check_hazards
from slabfit.models.observations.gaussian.check_range import check_range
from slabfit.models.observations.gaussian.check_tails import check_tails
from slabfit.models.observations.gaussian.check_variance import check_variance
from slabfit.models.observations.link.check_dispersion import check_dispersion

__all__ = ["Evidence", "Record", "check_table", "run_checks", "without_labels"]

CHECKS = {
    "tails": check_tails,
    "variance": check_variance,
    "curvature": check_curvature,
    "groups": check_groups,
    "serial": check_serial,
    "relatedness": check_relatedness,
    "influence": check_influence,
    "range": check_range,
    "dispersion": check_dispersion,
    "hazards": check_hazards,
}
"""Each gives None where it does not apply."""

Record = tuple[str, bool, str, str]
"""A check's name, then its verdict."""
UNNAMED_ROWS = "Leave out the rows that checks() names, on the fit with its data"


def run_checks(evidence: Evidence) -> list[Record]:
    """The checks that apply."""
    return [(name, *verdict) for name, check in CHECKS.items() if (verdict := check(evidence)) is not None]


def without_labels(records: list[Record]) -> list[Record]:
    """For results that others may see. Only the remedy of `influence` names rows."""
    return [
        (name, passed, finding, UNNAMED_ROWS if remedy and name == "influence" else remedy)
        for name, passed, finding, remedy in records
    ]


def check_table(records: list[Record]) -> pd.DataFrame:
    """By check: `passed`, `finding` and `remedy`."""
    names, passed, findings, remedies = ([record[j] for record in records] for j in range(4))
    columns = {"passed": np.array(passed, bool), "finding": np.array(findings, str), "remedy": np.array(remedies, str)}
    return pd.DataFrame(columns, pd.Index(names, str, name="check"))
