"""Structured models beside Normal.

Converged default fits to W2's matrix and effects, each with the noise or curve that its model describes, of
variance near 1. The grouped models have 100 groups of five rows. Each time is the median of five seeds.

| Model | What is simulated |
| --- | --- |
| `AR1`, `MA1`, `CompoundSymmetry` | Correlations of 0.6, 0.4 and 0.5 |
| Random intercepts | Half of the variance between groups |
| Random slopes | Intercepts and slopes of standard deviation 0.5, residual variance 0.5 |
| `Unstructured`, long form | AR(1) of 0.6 with standard deviations from 0.7 to 1.3 |
| `StudentT` | Four degrees of freedom |
| `SymmetricMixture` | Two humps, six of their standard deviations apart |
| `VarianceSpline` | A standard deviation from 0.4 to 1.5 |
| `s(z)` | One period of a sine |
| `me(w)` | Slope 0.5, reliability 0.8 |
"""

from matplotlib.axes import Axes

from benchmarks import plots
from benchmarks.fitting import timed
from benchmarks.rows import NO_TARGET, Row, at_most
from benchmarks.settings import Settings
from benchmarks.structures import STRUCTURES, structured

TARGETS = {"SymmetricMixture": 5} | dict.fromkeys(["Random slopes", "StudentT", "VarianceSpline", "me(w)"], 3)


def run(settings: Settings) -> list[Row]:
    workload, rows = settings.workload("W2"), []
    timings = {name: timed(structured(name, workload), settings, seeds=5) for name in STRUCTURES}
    for name, timing in timings.items():
        ratio = timing.seconds / timings["Normal"].seconds
        verdict = at_most(ratio, TARGETS.get(name, 2), timing.converged)
        row = {"Model": name, "Seconds": timing.seconds, "Converged": timing.converged, "Ratio": ratio}
        rows.append(row | (NO_TARGET if name == "Normal" else verdict))
    return rows


def plot(rows: list[Row], axes: Axes) -> None:
    """Each model's time as a multiple of the Normal fit's."""
    labels = [row["Model"] + ("" if row["Converged"] else " (not converged)") for row in rows]
    plots.bars(axes, labels, {"Ratio": [row["Ratio"] for row in rows]}, "Time as a multiple of the Normal fit's")
