"""How far a column's numbers were rounded."""

from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Flags, Floats

MOST_DIGITS = 6
"""Numbers with more count as having so many, which single precision keeps too."""
NOISE = 2e-7
"""The relative error of a decimal number that has passed through single precision."""
MOST_PLACES = 15


@dataclass(frozen=True)
class Rounding:
    """To so many significant digits; or, if the `decimals` are known, to those."""

    digits: int = MOST_DIGITS
    decimals: int | None = None

    @classmethod
    def of(cls, values: Floats) -> "Rounding":
        """What most of the values show. A tenth of rounded numbers end in a zero by chance."""
        values = values[np.isfinite(values) & (np.abs(values) > 1e-300)]
        if not len(values):
            return cls()
        leading = _leading_place(values)
        digits = np.full(len(values), MOST_DIGITS)
        for count in range(MOST_DIGITS - 1, 0, -1):
            digits[_is_multiple(values, 10.0 ** (leading + 1 - count))] = count
        decimals = np.maximum(digits - 1 - leading, 0)
        most_digits = int(np.quantile(digits, 0.9, method="higher"))
        most_decimals = int(np.quantile(decimals, 0.9, method="higher"))
        fixed = np.mean(decimals == most_decimals) >= np.mean(digits == most_digits) and most_decimals <= MOST_PLACES
        return cls(most_digits, most_decimals if fixed else None)

    def bounds(self, values: Floats) -> Floats:
        """How far each value can be from the number that it stands for."""
        with np.errstate(all="ignore"):
            step = 10.0 ** (_leading_place(values) + 1 - self.digits)
            if self.decimals is not None:
                last = 10.0**-self.decimals
                step = np.where(_is_multiple(values, last), last, np.minimum(step, last))
        return step / 2


def _leading_place(values: Floats) -> Floats:
    return np.floor(np.log10(np.abs(values)) + NOISE)


def _is_multiple(values: Floats, step: Floats | float) -> Flags:
    count = values / step
    return np.abs(count - count.round()) <= NOISE * np.abs(count)
