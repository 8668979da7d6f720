"""All that the sampler knows of a model.

Given its other parameters eta, a model is one or more Gaussian regressions on the candidates, with every dense
effect integrated out of the precision Q. Candidate j of response r has the number `r * p + j`.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.sampler.slab import Slab

Record = dict[str, np.ndarray]
"""Draws by name, the first axis counting them."""


class Gram(NamedTuple):
    """X'QX, X'Qy and y'Qy for some candidates, each multiplied by the target's `variance`."""

    xx: Floats
    xy: Floats
    yy: float


class Factored(NamedTuple):
    """Q on m candidates, in a form that gives any of their products in time linear in n.

    With v_k = vectors[source[k]] and the residual e = y - X theta,

        x_j'Q x_k = sum(v_j * across[response[j], response[k]] * v_k) - projected[j] @ projected[k],
        x_k'Q e = v_k @ pull[response[k]] - projected[k] @ explained.
    """

    vectors: Floats
    """(any, n)."""
    source: Ints
    response: Ints
    across: Floats
    """(R, R, n), or (R, R, 1) if it is the same in every row."""
    projected: Floats
    """(m, effects)."""
    pull: Floats
    """(R, n)."""
    explained: Floats
    """(effects,)."""


@dataclass(frozen=True)
class Trace:
    """Consecutive draws on one working set of m candidates."""

    index: Ints
    """(m,)."""
    theta: Floats
    """(draws, m)."""
    rate: Floats
    variance: Floats


class Sketch(NamedTuple):
    """What is left of the columns, in brief."""

    projections: np.ndarray
    """(p, 128): random projections, of columns scaled alike, as 16-bit whole numbers."""
    signatures: np.ndarray
    """(2, p): their signs."""
    share: Floats
    """(p,): the share of each column's sum of squares that is left."""


class Columns(Protocol):
    """The candidates apart from any noise, for deciding where to look. Nothing exact rests on these."""

    @property
    def shape(self) -> tuple[int, int]:
        """n and p."""

    @property
    def pool(self) -> Executor:
        """The threads for passes over them."""

    def products(self, vectors: Floats) -> Floats:
        """The products of k gradients with the candidates, (k, p)."""

    def correlations(self, columns: Ints) -> Floats:
        """The correlations of some columns with all, (k, p), once the flat named terms are regressed out."""

    def sketch(self, members: Ints, rng: np.random.Generator) -> Sketch:
        """The columns once those terms and the columns `members` are regressed out."""


class Selection(NamedTuple):
    """Some coefficients and their prior given all others, as the kernels take them."""

    theta: Floats
    """Updated in place."""
    prior: tuple[Floats, Floats, float]
    """`tilt`, `log_ratio` and the rate."""
    teams: Ints
    size: float
    """How many of them are expected to be in, whatever is in now."""
    effort: float
    """The share of its most time that the move should take."""


class Target(Protocol):
    """One chain's view of one regression."""

    @property
    def variance(self) -> float:
        """A factor that Q is divided by."""

    @property
    def variance_prior(self) -> Floats:
        """As `kernels.support.sweep` takes it. Zeros, unless the sampler is to update `variance` itself."""

    def gram(self, index: Ints) -> Gram:
        """Cross products of the candidates `index` at the current eta."""

    def gradient(self) -> Floats:
        """One row for each response, which `Columns.products` turns into X'Q (y - X theta)."""

    def information(self) -> Floats:
        """Roughly diag(X'QX), (responses, p)."""

    def accept(self, trace: Trace, rng: np.random.Generator) -> None:
        """Take the last of these draws as the current coefficients."""


class RowTarget(Target, Protocol):
    """The first target of a model that is not `fixed`. It keeps the residual, so it can do more."""

    def hold(self, index: Ints, theta: Floats) -> None:
        """Until the next `accept`, take the other coefficients' fit off y. `theta` are those of `index`."""

    def factoriser(self) -> Callable[[Ints], Factored]:
        """Factors any candidates until eta next moves.

        All its results share one `pull` and one `explained`. Whoever moves the coefficients updates them.
        """

    def holds(self, teamed: bool) -> bool:
        """Whether a part of eta adapts to the coefficients enough to hold them in place, given any teams or none."""

    def loosen(self, index: Ints, selection: Selection, rng: np.random.Generator) -> None:
        """If so, just after `advance`: move these coefficients without that part, and then draw it again.

        `accept` must follow.
        """


class State(Protocol):
    """One chain's eta."""

    @property
    def targets(self) -> Sequence[Target]:
        """The regressions. The first is the user's."""

    def advance(self, rng: np.random.Generator) -> Record:
        """Update eta given the coefficients. Returns one draw for each in the trace last accepted."""

    def errors(self, rng: np.random.Generator) -> Floats:
        """(n,): one response's errors times the roots of the row weights. If `fixed`, about least squares."""

    def height(self) -> float:
        """The log likelihood, with the dense effects integrated out, plus the log prior of eta.

        It is minus infinity where chains cannot be compared by it.
        """

    def copy(self) -> "State":
        """An independent state at the same place."""

    def scout(self) -> "State":
        """A copy to search from. Latent weights, which adapt to what is missing and hide it, are averaged out."""


class Model(Protocol):
    """What the chains share."""

    @property
    def scouted(self) -> Columns:
        """The candidates, as warm-up looks through them."""

    @property
    def slabs(self) -> Sequence[Slab]:
        """The prior of each regression."""

    @property
    def fixed(self) -> bool:
        """Whether Q changes only by a factor, so that one Gram matrix serves many iterations."""

    def start(self, rng: np.random.Generator) -> State:
        """A new chain's eta."""

    def tune(self, states: Sequence[State]) -> bool:
        """Learn from the chains' recent past, in warm-up only. Returns whether warm-up may end."""

    def monitors(self, draws: Record) -> tuple[Mapping[str, Floats], Mapping[str, Floats]]:
        """The nuisance parameters that the user sees, and further quantities that must converge."""
