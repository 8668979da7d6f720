"""All that the proofs know of the sampler's insides: how to force a path, plant an error, and swap a chain's data.

A change is a function of pytest's `monkeypatch`.
"""

import inspect
import pkgutil
from concurrent.futures import Executor, Future
from types import SimpleNamespace

import numpy as np

from slabfit.core.slices import Coordinates
from slabfit.fitting.run import design_for
from slabfit.model.assembly import Assembly
from slabfit.model.plain import PlainData
from slabfit.options import Options
from slabfit.sampler.chain import Chain, Runner
from slabfit.sampler.warmup import WarmUp


def wrapped(target, wrapper):
    """Calls of `slabfit.<target>` go to `wrapper(original, *arguments)`."""

    def change(monkeypatch):
        original = pkgutil.resolve_name(f"slabfit.{target}")
        replacement = lambda *given, **named: wrapper(original, *given, **named)  # noqa: E731
        replacement.__signature__ = inspect.signature(original)
        monkeypatch.setattr(f"slabfit.{target}", replacement)

    return change


def altered(target, **changes):
    """Each argument that is named here is replaced by a function of itself."""

    def wrapper(original, *given, **named):
        bound = inspect.signature(original).bind(*given, **named)
        bound.arguments |= {name: function(bound.arguments[name]) for name, function in changes.items()}
        return original(*bound.args, **bound.kwargs)

    return wrapped(target, wrapper)


def constant(target, value):
    return lambda monkeypatch: monkeypatch.setattr(f"slabfit.{target}", value)


def planned(**attributes):
    return wrapped(
        "sampler.plan.Plan.__init__", lambda make, plan, *given: make(plan, *given) or vars(plan).update(attributes)
    )


def with_teams(*teams):
    rows = np.array([[*team, *[-1] * (max(map(len, teams)) - len(team))] for team in teams])

    def make(original, plan, model, regression, guess, size, found, *rest):
        original(plan, model, regression, guess, size, found if regression else rows, *rest)

    return [wrapped("sampler.plan.Plan.__init__", make)]


def with_chances(most):
    """Whatever warm-up finds, no unit outside a team has a larger chance of joining a working set."""
    return [
        wrapped(
            "sampler.plan._chances",
            lambda chances, *given: np.minimum(found := chances(*given), np.resize(most, len(found))),
        )
    ]


def expecting(least, most):
    """Whatever warm-up finds, the plan is for a support whose size is in this range."""
    return [altered("sampler.plan.Plan.__init__", size=lambda size: min(max(size, least), most))]


def skipped(target):
    return [wrapped(target, lambda *_: None)]


def watch(monkeypatch, move):
    """A list that grows with each call of one of `MOVES`."""
    calls = []
    wrapped(MOVES[move], lambda original, *given: calls.append(None) or original(*given))(monkeypatch)
    return calls


MOVES = {
    "parts": "sampler.subset.sweep_parts",
    "blocks": "sampler.subset.ordering",
    "jumps": "sampler.subset.jump",
    "leaps": "sampler.subset.leap",
    "graph toggles": "errors.graphical.transport",
    "stretches": "errors.graph_stretch.slice_step",
    "toggles": "errors.unstructured.toggle",
    "flips": "errors.student.flip",
    "shared sweep": "sampler.subset.sweep_shared",
    "seldom pairs": "errors.unstructured.slice_step",
    "coordinates": "core.slices.Coordinates.move",
}
_LARGE = [constant("sampler.plan.ONE_BLOCK", 0.3), *expecting(1.0, 1.0)]
_NO_STEPS = [planned(steps=0)]
_ONLY_TOGGLES = [*_NO_STEPS, *skipped(MOVES["jumps"]), *skipped(MOVES["leaps"])]
PATHS = {
    "working sets": [*with_chances([0.5, 0.25, 1.0]), constant("model.plain.WHOLE_GRAM", 0)],
    "blocks": [*_LARGE, wrapped("sampler.plan._parts", lambda *_: (0, 0))],
    "parts": [*_LARGE, wrapped("sampler.plan._parts", lambda *_: (2, 4))],
    "pairs": with_teams([0, 1], [1, 2]),
    # Of two responses with two candidates each: each column, both, and every coefficient.
    "teams": with_teams([0, 2], [1, 3], [0, 1, 2, 3], [0], [1], [2], [3]),
    "one column's teams": with_teams([0, 1, 2], [0, 1], [0], [1], [2]),
    "flips": [*_NO_STEPS, constant("errors.student.FLIPS", 100.0)],
    "jumps": [*_NO_STEPS, *skipped(MOVES["leaps"])],
    "leaps": [
        *_NO_STEPS,
        *skipped(MOVES["jumps"]),
        constant("errors.unstructured._Unstructured.holds", lambda *_: False),
    ],
    "toggles": _ONLY_TOGGLES,
    "graph toggles": _ONLY_TOGGLES,
    "stretches": [constant("errors.graph_stretch.STIFF", 0), constant("errors.graphical.SWEEPS", 1)],
    "unintegrated": [constant("sampler.subset.MOST_INTEGRATED", 0)],
    "seldom pairs": [constant("errors.unstructured.SELDOM", 1.1)],
    "coordinates": [wrapped("model.assembly.Elliptical", lambda *_: Coordinates())],
}
"""By name, the changes that send any problem down a path. Under flips, jumps, leaps or toggles, that move alone
changes the support."""
LARGE_IN_PARTS = [
    *expecting(60, np.inf),
    constant("sampler.plan.LEAST_WIDTH", 0),
    constant("sampler.plan.LEAST_PRODUCTS", 0),
]


def _odds(target):
    return altered(target, log_ratio=lambda odds: odds + 1.5)


def _tilted(move, mover, log_density, x, height, rng):
    """As if a Jacobian were counted twice."""
    return move(mover, lambda at: log_density(at) + 2 * at.sum(), x, height + 2 * x.sum(), rng)


def _leaning(by):
    return lambda log_density: lambda x: log_density(x) + by * x


def _overdispersed(rng):
    return SimpleNamespace(standard_normal=lambda size: 2 * rng.standard_normal(size))


def _favouring_fit(transport, graph, old, new, rng):
    """As if the stand-in's likelihood counted several times over."""
    moved, log_ratio = transport(graph, old, new, rng)
    return moved, log_ratio + 3 * old.count * (np.linalg.slogdet(new.dense)[1] - np.linalg.slogdet(old.dense)[1])


def _zero_filled(update, values, observed, *rest):
    return update(values * observed.T, np.ones_like(observed), *rest)


FAULTS = {
    "size odds": _odds("sampler.subset.sweep"),
    "likelihood": altered("sampler.subset.sweep", xy=lambda xy: 0.7 * xy),
    "variance": altered("sampler.subset.sweep", variance_prior=lambda prior: prior + np.array([1.5, 0, 0, 0])),
    "rate": altered("sampler.subset.sweep", rate_prior=lambda prior: prior + np.array([1.5, 0])),
    "visits": wrapped(
        "sampler.plan.Plan.visitors", lambda draw, plan, rng: np.concatenate([draw(plan, rng) for _ in range(8)])
    ),
    "blocks": altered("sampler.subset.sweep", gram=lambda gram: np.diag(gram.diagonal())),
    **{move: _odds(MOVES[move]) for move in ("parts", "jumps", "leaps", "toggles", "flips")},
    "leaps' variance": altered(MOVES["leaps"], yy=lambda yy: yy / 100),
    "leaps' rate": altered(MOVES["leaps"], rate_prior=lambda prior: prior * [1, 20]),
    "shared sweep": altered(MOVES["shared sweep"], tilt=lambda tilt: 8 * tilt),
    "coordinates": wrapped(MOVES["coordinates"], _tilted),
    "elliptical": wrapped("core.slices.Elliptical.move", _tilted),
    "flat effects": altered("model.plain.PlainState.advance", rng=_overdispersed),
    "effects": altered("regression.system.System.draw_effects", rng=lambda rng: rng and _overdispersed(rng)),
    "several variances": altered("errors.normal.draw_variance", shape=lambda shape: shape + 1.5),
    "student shape": altered("errors.student.slice_step", log_density=_leaning(2)),
    "student weights": altered("errors.student.draw_weights", df=lambda df: df + 3),
    "mixture clusters": altered(
        "kernels.mixture.update_mixture", hyper=lambda h: h._replace(mass_shape=h.mass_shape + 3)
    ),
    "mixture components": altered("errors.mixture.move_components", errors=lambda errors: 3 * errors),
    "mixture sides": altered("errors.mixture.draw_sides", errors=np.negative),
    "inverse wishart": altered("errors.unstructured.update_covariance", df=lambda df: df + 3),
    "covariance after toggles": altered("errors.unstructured.draw_inverse_wishart", df=lambda df: df + 20),
    "imputation": wrapped("errors.unstructured.update_covariance", _zero_filled),
    "seldom pairs": altered(MOVES["seldom pairs"], log_density=_leaning(3)),
    "graph edges": altered("errors.graphical.update_graph", log_odds=lambda odds: odds + 1),
    "graph toggles": _odds("errors.graphical.toggle"),
    "graph toggles' ratio": wrapped(MOVES["graph toggles"], _favouring_fit),
    "stretches": altered(MOVES["stretches"], log_density=_leaning(5), height=lambda _: None),
    "graph scales": altered("errors.graphical.rescale_graph", diagonal_rate=lambda rate: 3 * rate),
    "graph imputation": wrapped("errors.graphical.complete", lambda _, values, observed, *rest: values * observed.T),
    "true values' gram": wrapped(
        "terms.true_values.TrueValues.gram", lambda gram, *given: (g := gram(*given))._replace(xy=0.2 * g.xy)
    ),
    "true values' deviations": altered("terms.grouped_values.slice_step", log_density=_leaning(2)),
    "true values' groups": altered("terms.grouped_values.StackedEffects.at", loading=lambda loading: loading / 3),
    "true values' effects": altered("terms.true_values.TrueValues.accept", rng=_overdispersed),
}
"""By name, one planted error each."""


class _ThisThread(Executor):
    def submit(self, function, *arguments):
        (future := Future()).set_result(function(*arguments))
        return future


class Stepper:
    """A warmed-up chain whose data can be swapped. Every prior stays as the first data made it.

    All values are in the user's units, and states are as `oracles.data` describes them.
    """

    def __init__(self, formula, table, candidates, options, rng):
        options = Options(**options, chains=1, threads=1)
        design, pool = design_for(formula, table, candidates, options), _ThisThread()
        self._model = model = Assembly(design, options, pool)
        self._chain, self._design, self._scale = Chain(model, rng), design, model.setting.scale[:, None]
        (warm_up := WarmUp(model, [self._chain], Runner(pool, 1, lambda: False, lambda: None), 0.01)).run(None, rng)
        self._plans, self._state = warm_up.plans, self._chain.state
        self._shift = np.nan_to_num(design.rows.y.T - model.setting.y * self._scale)
        self._me = self._state._terms[-1] if design.measured else None
        prefixes = [f"{name}:" for name in design.responses] if len(design.responses) > 1 else [""]
        own = [prefix + name for prefix in prefixes for name in candidates]
        self._regressions = [(own, "rate", (self._scale / model.columns.scale).ravel())]
        for name, unit in zip(self._me.names, self._me.unit, strict=True) if self._me else ():
            names = [f"true {name} {other}" for other in candidates]
            self._regressions.append((names, f"rate of true {name}", unit / model.columns.scale))
        self._prefixes = prefixes

    def adapt(self):
        """Fit the moves to the steps so far."""
        self._model.tune([self._state])

    def step(self):
        """Take one block. Returns the state, and what the drawn effects add to the responses' cells."""
        model, rows, last = self._model, self._design.rows, np.array([0])
        self._chain.reset(self._plans, thinning=False)
        self._chain.step()
        record = {name: draws[-1:] for name, draws in self._chain.storage.record().items()}
        terms, noises = model.finish(record)
        state = {name: draws[0] for part in (*terms, *noises) for name, draws in part.nuisance().items()}
        state["size"] = record["size"][0]
        for support, (names, rate, unit) in zip(self._chain.supports, self._regressions, strict=True):
            state |= dict(zip(names, np.bincount(support.index, support.theta, len(names)) * unit, strict=True))
            state[rate] = support.rate
        for prefix, values in zip(self._prefixes, terms[0].coefficients[0], strict=True):
            state |= {prefix + name: value for name, value in zip(terms[0].names, values, strict=True)}
        theta = np.reshape([state[name] for name in self._regressions[0][0]], (len(self._scale), -1))
        effects = sum(term.mean(rows, last)[0] for term in terms[: len(terms) - bool(self._me)])
        effects = effects - (theta @ model.columns.centre)[:, None]
        if me := self._me:
            state |= dict(zip(me.names, terms[-1].slopes[0], strict=True))
            state |= {
                f"true {name}": level
                for name, level in zip(me.names, me.origin + me.unit * me.flat_effects[:, 0], strict=True)
            }
            state |= {"true means": (me.origin + me.unit * me.means).T, "true covariance": terms[-1].covariance[0]}
            self._groups = terms[-1].groups
            for group in self._groups:
                state[f"effect 0 of {group.name(me.names)}"] = group.effects[0, 0] / group.term.scale
            effects -= terms[-1].slopes[0] @ me.origin
        for noise in noises:
            state |= self._noise(noise, state)
        return state, effects.ravel()

    def _noise(self, draws, state):
        if hasattr(draws, "spline"):
            return {"curve": draws.variance(self._design.rows, np.array([0]))[0, 0]}
        if hasattr(draws, "law"):
            factor, unit = self._state._factors[-1], self._model.setting.noise_scale[0]
            return {"variances": (unit / factor.scale) ** 2 / state.get("sigma2", 1), "offsets": unit * factor.offset}
        if not hasattr(draws, "layout"):
            return {}
        labels, found = draws.layout.labels, {"covariance": draws.covariance[0]}
        for j, k in zip(*np.tril_indices(len(labels), -1), strict=True):
            found[f"covariance {labels[j]} {labels[k]}"] = draws.covariance[0, j, k]
            if draws.edges is not None:
                found[f"edge {labels[j]} {labels[k]}"] = float(self._state._noises[-1]._omega[j, k] != 0)
        return found

    def restart(self, fresh):
        """Take from a state what would otherwise wander slowly, and return that part. `see` must follow."""
        chain, state, taken = self._chain, self._state, {}
        for support, (names, rate, unit) in zip(chain.supports, self._regressions, strict=True):
            taken |= {name: fresh.get(name, 0.0) for name in names}
            theta = np.array([taken[name] for name in names]) / unit
            support.index, support.theta, support.rate = (
                theta.nonzero()[0],
                theta[theta != 0],
                fresh.get(rate, support.rate),
            )
        unit = self._model.setting.noise_scale**2
        if self._model.fixed:
            state.variance = fresh["sigma2"] / unit[0]
            return taken | {"sigma2": fresh["sigma2"]}
        state.free, noise = state.free.copy(), state._noises[-1]
        if hasattr(noise, "_variances"):
            taken["covariance"] = np.diag([fresh[f"sigma2[{name}]"] for name in self._design.responses])
            noise.set(taken["covariance"] / unit)
        elif hasattr(noise, "_basis"):
            taken["curve"] = fresh["curve"]
            state.free_of(noise)[:] = np.log(np.linalg.lstsq(noise._basis, fresh["curve"] / unit)[0].clip(1e-20))
        elif "sigma2" in fresh and noise._variance.learned:
            taken["sigma2"] = fresh["sigma2"]
            noise.sigma2 = fresh["sigma2"] / unit[0]
            state.free_of(noise)[:1] = np.log(noise.sigma2)
        if me := self._me:
            taken |= {name: fresh[name] for name in (*me.names, "true means")}
            slopes = np.array([fresh[name] for name in me.names]) * me.unit / self._scale[0]
            state.free_of(me)[: len(slopes)] = (slopes - me._slope_mean) / me._slope_unit
            me.group_sd = me.group_sd.copy()
            for group in self._groups:
                sd = fresh[group.name(me.names)] * group.term.scale / me.unit[group.covariate]
                me.group_sd[group.covariate, me._groups.index(group.term)] = sd
            me.means = (fresh["true means"].T - me.origin) / me.unit
        return taken

    def see(self, cells, errors):
        """Make these the data. Some moves also keep the errors from one step to the next."""
        model, state, support = self._model, self._state, self._chain.supports[0]
        cells, observed = cells.reshape(-1, len(self._design.rows)), model.setting.observed
        y = (cells[: len(observed)] - self._shift) / self._scale * observed
        if model.fixed:
            state._data = PlainData(model.columns, y[0], state._data.variance)
            return
        if me := self._me:
            me.values = (cells[1:].T - me.origin) / me.unit
        state._y = state._free_y = y
        state.refresh()
        support.place(state, support.index, support.theta, self._chain.rng)
        state._errors = errors.reshape(y.shape) / self._scale
        for factor in state._factors[:-1]:
            state._errors = state._errors * factor.scale
