"""How the sampler ran, for whoever wants to know why a fit was slow."""

from dataclasses import dataclass

import pandas as pd

from slabfit.models.draws.posterior import Posterior


@dataclass(frozen=True, repr=False)
class TuningReport:
    """Both parts are empty for a fit that was saved before they were recorded.

    Attributes:
        moves: By kind of move: `proposals` while draws were kept, and `acceptance`, the share that changed the state.
        settings: What warm-up chose.
    """

    moves: pd.DataFrame
    settings: pd.Series

    @classmethod
    def of(cls, posterior: Posterior) -> "TuningReport":
        """That of a run."""
        rows = [(name, tried, accepted / tried) for name, (tried, accepted) in posterior.acceptances.items()]
        moves = pd.DataFrame(rows, columns=["move", "proposals", "acceptance"]).set_index("move")
        return cls(moves, pd.Series(posterior.settings, dtype=float, name="setting"))

    def __repr__(self) -> str:
        return f"{self.moves.round(3).to_string()}\n\n{self.settings.round(2).to_string()}"
