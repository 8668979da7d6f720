"""The real data sets with one response and independent rows."""

from benchmarks.settings import Settings
from slabfit.base.arrays import Floats

# The file, the response, and any column that is neither it nor a candidate.
FILES = {
    "eyedata": ("eyedata.csv", "y"),
    "gasoline": ("gasoline.csv", "octane"),
    "permeability_qsar": ("permeability_qsar.csv.gz", "permeability"),
    "riboflavin": ("riboflavin.csv.gz", "y"),
    "n3finemapping": ("n3finemapping.csv.gz", "Y1", "Y2"),
    "nci60_krt18": ("nci60_krt18.csv.gz", "y"),
}


def regression(name: str, settings: Settings) -> tuple[Floats, Floats]:
    """A data set's candidates and response."""
    file, response, *others = FILES[name]
    table = settings.table(file)
    x = table.drop(columns=[response, *others]).to_numpy(float)
    return x[:, : settings.shape(*x.shape)[1]], table[response].to_numpy(float)
