"""The checks that every family has."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from slabfit.models.checks.curvature import check_curvature
from slabfit.models.checks.evidence import Evidence
from slabfit.models.checks.groups import check_groups
from slabfit.models.checks.influence import check_influence
from slabfit.models.checks.relatedness import check_relatedness
from slabfit.models.checks.serial import check_serial
from slabfit.models.checks.verdict import CheckRecord, Verdict

Own = TypeVar("Own", bound=Evidence)
Check = Callable[[Own], Verdict | None]
"""It gives None where it does not apply."""

COMMON_CHECKS = {
    "curvature": check_curvature,
    "groups": check_groups,
    "serial": check_serial,
    "relatedness": check_relatedness,
    "influence": check_influence,
}


def run_checks(checks: Mapping[str, Check[Own]], evidence: Own) -> list[CheckRecord]:
    """Those that apply."""
    verdicts = {name: check(evidence) for name, check in checks.items()}
    return [(name, *verdict) for name, verdict in verdicts.items() if verdict is not None]
