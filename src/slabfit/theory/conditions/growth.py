"""The ratios that must tend to zero. No one fit can show that they do."""

import math

from slabfit.theory.conditions.sizes import Sizes
from slabfit.theory.conditions.verdicts import JG, LCL, UNDECIDED, Condition, Verdicts


def vanishing(formula: str, value: float, sizes: Sizes, size: str = "") -> Condition:
    """`size` names the paper's size, where that is at least the s in the formula."""
    even = f", even with {size} for s" if size else ""
    reason = f"{formula} = {value:.3g}, at s = {sizes.s} and n = {sizes.n}. It must tend to 0{even}."
    return Condition(UNDECIDED, reason, value)


def normal_growth(sizes: Sizes, has_variance_spline: bool) -> Verdicts:
    """Jeong and Ghosal's general conditions, and those of their Theorems 12 and 13."""
    n = sizes.n
    s = sizes.s
    log_p = sizes.log_p
    found = {
        f"enough subjects, for rates: {JG} (C5*)": vanishing("s log(p) / n", s * log_p / n, sizes, "s*"),
        f"enough subjects, for normality: {JG} (C10*)": vanishing("s^5 log(p)^3 / n", s**5 * log_p**3 / n, sizes, "s*"),
    }
    cube = (sizes.s_star * log_p) ** 3 / n
    if m := sizes.responses:
        value = (m + sizes.edges) * math.log(n) / n
        found[f"the graph, for rates: {JG}, Theorem 12"] = vanishing("(m + d) log(n) / n", value, sizes)
        value = max(sizes.s_star, m) ** 2 * cube
        found[f"the graph, for normality: {JG}, Theorem 12"] = vanishing("max(s*, m)^2 (s* log p)^3 / n", value, sizes)
    if has_variance_spline:
        value = sizes.splines * max(sizes.s_star**2, sizes.splines) * cube
        formula = "J max(s*^2, J) (s* log p)^3 / n"
        found[f"the B-splines, for normality: {JG}, Theorem 13"] = vanishing(formula, value, sizes)
    return found


def missing_growth(sizes: Sizes, c_n: float) -> Verdicts:
    """That of Jeong and Ghosal's Theorem 8 (c)."""
    value = c_n * max(sizes.s**2, math.log(c_n)) * (sizes.s * sizes.log_p) ** 3 / sizes.n
    formula = "c_n max(s^2, log c_n) (s log p)^3 / n"
    return {f"responses seen together, for normality: {JG}, Theorem 8": vanishing(formula, value, sizes)}


def density_growth(sizes: Sizes, rate: float | None, phi: float | None) -> Verdicts:
    """Lee, Chae and Lin's. `rate` is the slab's if it is fixed, and `phi` the compatibility number if it is known."""
    n = sizes.n
    s = sizes.s
    log_p = sizes.log_p
    sixth = s**6 * max(log_p**11, s ** (5 / 12) * log_p ** (107 / 12)) / n
    ratios = {
        "enough subjects, for rates: {}, Theorem 2": ("s log(p) / n", s * log_p / n),
        "enough subjects, for normality: {}, Theorem 3": ("s^6 max(log(p)^11, s^(5/12) log(p)^(107/12)) / n", sixth),
    }
    root = s * log_p / math.sqrt(n)
    recovery = ("s log(p) / (phi sqrt(n))", root / phi) if phi else ("s log(p) / sqrt(n), which phi divides,", root)
    ratios["enough subjects, for recovery: {}, Corollary 2"] = recovery
    if rate is not None:
        ratios["a small rate, for normality: {}, Theorem 3"] = ("rate s log(p) / sqrt(n)", rate * root)
    return {name.format(LCL): vanishing(*ratio, sizes, "s_n") for name, ratio in ratios.items()}
