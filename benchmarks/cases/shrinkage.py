"""Speed beside the lasso and the horseshoe.

These give no inclusion probabilities, so only their wall times are compared, and there is no target.
`LassoCV` has scikit-learn's defaults, with its folds on two threads. The horseshoe is non-centred and
sampled by NumPyro's NUTS in single precision: a chain on each core, 500 warm-up and 500 kept draws. Its
R-hat is the largest among the coefficients. A peer is stopped after 45 seconds, and is then not tried on
the larger workloads.
"""

from benchmarks import peers
from benchmarks.fitting import Problem, timed
from benchmarks.rows import Row
from benchmarks.settings import CORES, Settings
from benchmarks.workloads import regression

REQUESTS = {"LassoCV": (), "NumPyro": (1,)}
PEERS = tuple(REQUESTS)
LIMIT = 45


def run(settings: Settings) -> list[Row]:
    rows, stopped = [], set()
    for name in ("W1",) if settings.quick else ("W1", "W2", "W3"):
        x, y = regression(settings.workload(name))
        ours = timed(Problem.plain(x, y), settings)
        row = {"Workload": name, "slabfit (s)": ours.seconds, "Converged": ours.converged}
        row |= {f"{peer} (s)": "not tried" for peer in PEERS} | {"Horseshoe's R-hat": None}
        for peer in (peer for peer in PEERS if peer not in stopped):
            try:
                with peers.start(peer, x, y, CORES) as program:
                    answer = program.ask(*REQUESTS[peer], limit=LIMIT)
            except TimeoutError:
                stopped.add(peer)
                row[f"{peer} (s)"] = f"stopped at {LIMIT}"
                continue
            row[f"{peer} (s)"] = answer["wall"].item()
            if "rhat" in answer:
                row["Horseshoe's R-hat"] = answer["rhat"].item()
        rows.append(row)
    return rows
