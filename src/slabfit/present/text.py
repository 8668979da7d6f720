"""Names and numbers as they are shown."""

import math
from collections.abc import Hashable

LONGEST_NAME = 44


def plain(text: object) -> str:
    """Text with whatever would act on a terminal, or reorder its neighbours, spelt out as an escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def shorten(text: str, most: int = LONGEST_NAME) -> str:
    """Cut the middle out of long text: names tend to differ at their ends."""
    if len(text) <= most:
        return text
    tail = (most - 3) // 2
    return f"{text[: most - 3 - tail]}...{text[-tail:]}"


def label(key: Hashable) -> str:
    """A name, or a (response, name) pair as "name on response"."""
    return " on ".join(map(plain, reversed(key))) if isinstance(key, tuple) else plain(key)


def probability(value: float) -> str:
    """Two decimals, without claiming certainty."""
    return ">0.99" if value >= 0.995 else "<0.01" if value < 0.005 else f"{value:.2f}"


def percent(value: float) -> str:
    """A whole percentage, without claiming certainty."""
    return "over 99%" if value >= 0.995 else "under 1%" if value < 0.005 else f"{value:.0%}"


def ratio(mean: float, lower: float, upper: float) -> tuple[str, str]:
    """The exponentials of an estimate and its interval, to three digits, or more if the interval is narrow."""
    if not all(map(math.isfinite, (mean, lower, upper))):
        return "", ""
    digits = min(max(3, 2 - math.floor(math.log10(max(upper - lower, 1e-9)))), 9)
    middle, low, high = (_exponential(value, digits) for value in (mean, lower, upper))
    return middle, f"{low} to {high}"


def _exponential(value: float, digits: int) -> str:
    power = math.floor(value / math.log(10))
    if -5 < power < 6:
        return f"{math.exp(value):,.{max(digits - 1 - power, 0)}f}"
    return f"{math.exp(value - power * math.log(10)):.1f}e{power:+03d}"


def estimate(mean: float, lower: float, upper: float) -> tuple[str, str]:
    """An estimate and its interval, to as many digits as the interval's width supports. Blank if unknown."""
    if not all(map(math.isfinite, (mean, lower, upper))):
        return "", ""
    if upper <= lower:
        return f"{mean:.4g}", ""
    largest = math.floor(math.log10(max(abs(mean), abs(lower), abs(upper))))
    last = max(math.floor(math.log10((upper - lower) / 3)) - 1, largest - 13)
    style = f"z,.{max(-last, 0)}f" if -5 < largest < 10 else f"z.{largest - last}e"
    return f"{mean:{style}}", f"{lower:{style}} to {upper:{style}}"
