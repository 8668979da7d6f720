"""docs/benchmarks.md and its plots, written from the stored results."""

from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any

from matplotlib.figure import Figure

from benchmarks import store
from benchmarks.cases import NAMES, case
from benchmarks.rows import Row
from benchmarks.workloads import WORKLOADS
from slabfit.base.output import atomic

DOCS = Path(__file__).parent.parent / "docs"
PATTERNS = {"chain": "neighbours correlated 0.6", "blocks": "blocks of 20 correlated 0.9"}
INTRODUCTION = """\
<!-- Written by `python -m benchmarks`. Each method is the docstring of its module in benchmarks/cases/. -->

# Benchmarks

Each figure stands beside its target. A missed target is marked **missed**. Standard errors are in brackets.

{overview}

## Running them

```sh
benchmarks/install_peers.sh             # once: into benchmarks/.peers, or $SLABFIT_PEERS
python -m benchmarks --data FOLDER      # all of them; rewrites this page
python -m benchmarks tables             # some of them
python -m benchmarks --quick            # tiny sizes, to check that they run; stores nothing
```

Times are wall seconds of the whole call on two cores unless a table says otherwise. Starting a process,
loading data and compiling are left out, for slabfit and its peers alike.
A fit that has not converged misses any target on its time or memory,
and stays in any study. Ratios of times near a second can differ by half between runs.
`benchmarks/README.md` lists the real data sets.

The standard workloads have ten effects of random sign and noise of variance 1. The candidates and the
response are then centred and scaled to unit variance.

{workloads}
"""


def _cell(key: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "**missed**" if key == "Met" else "**no**"
    if isinstance(value, int) or (isinstance(value, float) and abs(value) >= 999.5):
        return f"{value:,.0f}"
    return f"{value:.3g}" if isinstance(value, float) else str(value).replace("|", "&#124;")


def tables(rows: list[Row]) -> str:
    """Markdown, with a new table wherever the keys change."""
    parts = []
    for keys, group in groupby(rows, key=tuple):
        lines = [keys, ["---"] * len(keys), *([_cell(*item) for item in row.items()] for row in group)]
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(parts)


def _score(name: str, result: dict[str, Any] | None) -> Row:
    verdicts = [row.get("Met") for row in result["rows"]] if result else []
    missed = verdicts.count(False)
    return {
        "Benchmark": f"[{case(name).__doc__.splitlines()[0].rstrip('.')}](#{name})",
        "Targets met": verdicts.count(True) if result else "not measured",
        "Targets missed": (f"**{missed}**" if missed else 0) if result else None,
    }


def _provenance(name: str, result: dict[str, Any]) -> str:
    share = f" --share {result['share']:g}" if result["share"] != 1 else ""
    peers = "".join(f"; {key} ({value})" for key, value in result["peers"].items())
    return (
        f"<small>`python -m benchmarks {name} --max-time {result['max_time']:g}{share}` took "
        f"{result['seconds']:,} s on {result['date']}, at commit {result['commit']}. "
        f"{result['hardware']}{peers}.</small>"
    )


def draw(module: ModuleType, rows: list[Row]) -> Figure:
    """A benchmark's plot."""
    figure = Figure(figsize=(7, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    module.plot(rows, axes)
    return figure


def _section(name: str, result: dict[str, Any] | None) -> str:
    module = case(name)
    title, method = module.__doc__.strip().split("\n\n", 1)
    parts = [f'<a id="{name}"></a>', f"## {title.rstrip('.')}", method]
    if result is None:
        return "\n\n".join([*parts, f"Not measured: run `python -m benchmarks {name}`."])
    parts.append(tables(result["rows"]))
    if hasattr(module, "plot"):
        image = Path("images", f"benchmark-{name}.png")
        (DOCS / image.parent).mkdir(exist_ok=True)
        draw(module, result["rows"]).savefig(DOCS / image)
        parts.append(f"![{module.plot.__doc__}]({image.as_posix()})")
    return "\n\n".join([*parts, _provenance(name, result)])


def write() -> None:
    """Rewrite the page from every stored result."""
    results = {name: store.load(name) for name in NAMES}
    workloads = [
        {
            "Workload": name,
            "Rows": workload.n,
            "Candidates": workload.p,
            "Design": PATTERNS[workload.pattern],
            "Effects": "{} to {}".format(*workload.effects),
        }
        for name, workload in WORKLOADS.items()
    ]
    overview = [_score(*item) for item in results.items()]
    DOCS.mkdir(exist_ok=True)
    text = INTRODUCTION.format(overview=tables(overview), workloads=tables(workloads))
    text += "".join(f"\n{_section(*item)}\n" for item in results.items())
    with atomic(DOCS / "benchmarks.md") as path:
        path.write_text(text, encoding="utf-8")
