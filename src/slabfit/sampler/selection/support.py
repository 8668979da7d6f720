"""One chain's coefficients in one sparse regression, and the part of them that is lent to moves."""

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, IndexMatrix, Indices, Ints, Matrix, Vector
from slabfit.jit.structs import Shared, Struct, compiled, lean, virtual
from slabfit.sampler.engine.history import Ragged, Recorded, Stream
from slabfit.sampler.engine.tally import DEPARTURES, ESTIMATE, INSIDE, VISITS
from slabfit.sampler.selection.slab import Slab


class Support(Recorded):
    """The coefficients and the slab's rate."""

    slab: Shared[Slab]
    rate: float
    values: Vector
    """All the coefficients."""
    index: Indices
    """The numbers of those that are not zero."""
    size: int
    """The units that are in."""

    def __init__(self, slab: Slab) -> None:
        self.slab = slab
        self.rate = slab.rate
        self.values = np.zeros(slab.responses * slab.columns)

    @property
    def theta(self) -> Floats:
        """The coefficients of `index`."""
        return self.values[self.index]

    def set(self, index: Ints, theta: Floats) -> None:
        """Make these the only coefficients. `Source.place` also tells the model."""
        self.values[self.index] = 0.0
        self.values[index] = theta
        self.index = index[theta != 0]
        self.size = len(self.slab.units(self.index))

    @lean
    def record(self, stream: Stream) -> None:
        stream.put(self.rate)
        stream.put(self.size)
        for k in self.index:
            stream.put(k)
            stream.put(self.values[k])

    def unpack(self, column: Ragged) -> tuple[Floats, Floats, csr_array]:
        """The draws of the rate, the size and the coefficients."""
        pairs = column.values.reshape(-1, 2)
        ends = np.cumsum(column.counts // 2)
        heads = ends - column.counts // 2
        index, theta = np.delete(pairs, heads, axis=0).T
        starts = np.append(0, ends - np.arange(len(ends)) - 1)
        return *pairs[heads].T, csr_array((theta, index.astype(np.int64), starts), (len(ends), len(self.values)))


class Part(Struct):
    """m units of a working set, with w coefficients, and their posterior given all the others."""

    support: Support
    units: Indices
    index: Indices
    """(w,): the numbers of the coefficients, unit by unit, and response by response within each."""
    starts: Indices
    """(m + 1,): where each unit begins among them."""
    theta: Vector
    """(w,): their values, which moves update."""
    others: Indices
    """The numbers of the non-zero coefficients outside."""
    tilt: Vector
    """(m,): each unit's prior weight over its chance of joining the working set."""
    log_ratio: Vector
    """(m + 1,): the log prior odds of one more unit, by the number of these that are in."""
    rate_prior: Vector
    """The rate's Gamma law given the others, or zeros if it is to stay as it is."""
    teams: IndexMatrix
    """The places of units that matter only together, a team to a row, padded with -1."""
    xx: Matrix
    """X'QX times `variance`, (w, w). `xy` and `yy` are X'Qy and y'Qy likewise, with the others' fit taken off y."""
    xy: Vector
    yy: float
    variance: float = 1.0
    variance_prior: Vector = np.zeros(4)
    """The shape, rate, scale and floor of `draw_variance`, less y's part in the scale. No floor fixes the variance."""
    estimates: Matrix
    """(5, m): sums over `iterations`, as a `Tally` takes them."""
    iterations: int
    _chance: Shared[Vector]
    _odds: Vector
    _outside: int

    def __init__(self, support: Support, chance: Floats) -> None:
        self.support = support
        self._chance = chance
        self.rate_prior = np.zeros(2)

    @compiled
    def borrow(self, units: Indices) -> None:
        """Become these units. The source must then `read` them."""
        slab = self.support.slab
        values = self.support.values
        members = self.support.index
        first = slab.starts
        groups = len(slab.starts) - 1
        m = len(units)
        starts = np.zeros(m + 1, np.int64)
        tilt = np.zeros(m)
        for k in range(m):
            group = units[k] % groups
            starts[k + 1] = starts[k] + slab.width * (first[group + 1] - first[group])
            tilt[k] = slab.weights[units[k]] / self._chance[units[k]]
        index = np.zeros(starts[m], np.int64)
        theta = np.zeros(starts[m])
        others = np.zeros(len(members), np.int64)
        outside = self.support.size
        count = 0
        total = 0.0
        place = 0
        for k in range(m):
            response, group = divmod(units[k], groups)
            for r in range(response, response + slab.width):
                for column in range(first[group], first[group + 1]):
                    index[place] = number = r * slab.columns + column
                    theta[place] = values[number]
                    values[number] = 0.0
                    place += 1
            outside -= theta[starts[k]] != 0
        learned = slab.rate_prior[0] > 0
        for number in members:
            if values[number] != 0:
                others[count] = number
                count += 1
                total += abs(values[number])
                group = slab.group_of[number % slab.columns]
                learned &= first[group + 1] - first[group] == 1
        for place in range(len(index)):
            values[index[place]] = theta[place]
        if len(self._odds) <= outside + m:
            self._lengthen(outside + m)
        self.rate_prior[0], self.rate_prior[1] = learned * (slab.rate_prior[0] + count), slab.rate_prior[1] + total
        self.units = units
        self.index = index
        self.starts = starts
        self.theta = theta
        self.tilt = tilt
        self.others = others[:count]
        self._outside = outside
        self.log_ratio = self._odds[outside:]
        self.estimates = np.zeros((VISITS, m))
        self.iterations = 0

    @virtual
    def _lengthen(self, largest: int) -> None:
        self._odds = self.support.slab.log_ratio(largest)

    @compiled
    def give_back(self) -> None:
        """Write `theta` to the support."""
        support = self.support
        index = self.index
        theta = self.theta
        count = len(self.others)
        members = np.zeros(count + len(index), np.int64)
        support.size = self._outside
        for place in range(count):
            members[place] = self.others[place]
        for place in range(len(index)):
            support.values[index[place]] = theta[place]
            members[count] = index[place]
            count += theta[place] != 0
        for k in range(len(self.units)):
            support.size += theta[self.starts[k]] != 0
        support.index = members[:count]

    @lean
    def count(self, pip: Vector) -> None:
        """End an iteration, in which `pip`, (m,), estimated the inclusion probabilities without bias."""
        estimates = self.estimates
        theta = self.theta
        starts = self.starts
        for k in range(len(self.units)):
            estimates[ESTIMATE, k] += pip[k]
            if theta[starts[k]] != 0:
                estimates[INSIDE, k] += 1
                estimates[DEPARTURES, k] += 1 - pip[k]
        self.iterations += 1
