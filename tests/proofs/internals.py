"""All that the proofs know of the sampler's insides: how to force a path, plant an error, and swap a chain's data.

A change is a function of pytest's `monkeypatch`.
"""

import inspect
import pkgutil
from concurrent.futures import Executor, Future
from dataclasses import replace
from operator import attrgetter

import numpy as np
from scipy.sparse import eye_array
from targets import target_of

from slabfit.fitting.run import read_rows
from slabfit.models.options import Options
from slabfit.models.slabs import sizes_by_stratum
from slabfit.models.states.plain import PlainState
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.chain import Chain, Runner


def wrapped(target, wrapper):
    """Calls of `slabfit.<target>` go to `wrapper(original, *arguments)`. A compiled method's do too."""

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


def misled(target, path, function):
    """During each call of a method, `self.<path>` is replaced by a function of itself."""

    def wrapper(original, struct, *given):
        *inner, name = path.split(".")
        owner = attrgetter(".".join(inner))(struct) if inner else struct
        setattr(owner, name, function(true := getattr(owner, name)))
        result = original(struct, *given)
        setattr(owner, name, true)
        return result

    return wrapped(target, wrapper)


def followed(target, action):
    """After each call of a method, `action(self)`."""
    return wrapped(target, lambda original, struct, *given: (original(struct, *given), action(struct))[0])


def constant(target, value):
    return lambda monkeypatch: monkeypatch.setattr(f"slabfit.{target}", value)


_PLAN = "adapt.warmup.make_plan"


def planned(**attributes):
    return wrapped(_PLAN, lambda make, *given: replace(make(*given), **attributes))


def with_teams(*teams):
    rows = np.array([[*team, *[-1] * (max(map(len, teams)) - len(team))] for team in teams])

    def make(original, source, fixed, guess, size, found, effort):
        return original(source, fixed, guess, size, rows if source.support.slab.reported else found, effort)

    return [wrapped(_PLAN, make)]


def with_chances(most):
    """Whatever warm-up finds, no unit outside a team has a larger chance of joining a working set."""
    return [
        wrapped(
            "adapt.plan._chances",
            lambda chances, *given: np.minimum(found := chances(*given), np.resize(most, len(found))),
        )
    ]


def expecting(least, most):
    """Whatever warm-up finds, the plan is for a support whose size is in this range."""
    return [altered(_PLAN, size=lambda size: min(max(size, least), most))]


def skipped(target):
    return [wrapped(target, lambda *_: None)]


def watch(monkeypatch, move):
    """A list that grows with each call of one of `MOVES`."""
    calls = []
    wrapped(MOVES[move], lambda original, *given: calls.append(None) or original(*given))(monkeypatch)
    return calls


MOVES = {
    "parts": "moves.visits.VisitParts.step",
    "blocks": "moves.visits.Order.draw",
    "jumps": "moves.jumps.Jumps.step",
    "leaps": "moves.leaps.Leaps.step",
    "graph toggles": "errors.graphical.transport",
    "stretches": "errors.graph_stretch.slice_step",
    "large units": "moves.large_units.BesideLargeUnits.step",
    "together": "moves.together.Together.step",
    "toggles": "moves.toggles.Toggles.toggle",
    "flips": "moves.flips.Flips.flip",
    "seldom pairs": "errors.unstructured.slice_step",
    "coordinates": "moves.free.Coordinates.step",
}
_LARGE = [constant("constants.ONE_BLOCK", 0.3), *expecting(1.0, 1.0)]
_NO_STEPS = [planned(steps=0)]
_ONLY_TOGGLES = [*_NO_STEPS, *skipped(MOVES["jumps"]), *skipped(MOVES["leaps"])]
PATHS = {
    "working sets": [*with_chances([0.5, 0.25, 1.0]), constant("constants.WHOLE_GRAM", 0)],
    "blocks": _LARGE,
    "parts": [*_LARGE, constant("constants.PART", (2, 2))],
    "pairs": with_teams([0, 1], [1, 2]),
    # Of two responses with two candidates each: each column, both, and every coefficient.
    "teams": with_teams([0, 2], [1, 3], [0, 1, 2, 3], [0], [1], [2], [3]),
    "one column's teams": with_teams([0, 1, 2], [0, 1], [0], [1], [2]),
    "flips": [*_NO_STEPS, constant("constants.FLIPS", 100.0)],
    "jumps": [*_NO_STEPS, *skipped(MOVES["leaps"])],
    "leaps": [*_NO_STEPS, *skipped(MOVES["jumps"]), *skipped("errors.unstructured._WishartToggles.step")],
    # Of two units, the first of which is a group; and of three candidates and their products.
    "together": [*with_teams([0, 1], [0]), *_NO_STEPS],
    "large units": [constant("constants.LARGE_UNIT", 1), constant("constants.KEPT", (1, 1))],
    "pairs of both strata": with_teams([0, 1], [1, 3], [4, 5]),
    "toggles": _ONLY_TOGGLES,
    "graph toggles": _ONLY_TOGGLES,
    "stretches": [constant("errors.graph_stretch.STIFF", 0), constant("errors.graphical.SWEEPS", 1)],
    "unintegrated": [constant("constants.MOST_INTEGRATED", 0)],
    "seldom pairs": [constant("errors.unstructured.SELDOM", 1.1)],
    "coordinates": [wrapped("adapt.warmup._reference", lambda *_: None)],
}
"""By name, the changes that send any problem down a path. Under flips, jumps, leaps or toggles, that move alone
changes the support."""
LARGE_IN_PARTS = expecting(60, np.inf)
_DOWN_UP, _SCALES, _WISHART = (
    "moves.down_up.DownUp.step",
    "moves.scales.Scales.step",
    "errors.unstructured._Unstructured",
)


def _odds(target, part="part"):
    return misled(target, f"{part}.log_ratio", lambda odds: odds + 1.5)


def _leaning(by):
    return lambda log_density: lambda x: log_density(x) + by * x


def _tilted(target, model):
    """As if a Jacobian were counted twice."""

    def change(monkeypatch):
        inside = []
        wrapped(
            target, lambda step, move, rng: (inside.append(attrgetter(model)(move)), step(move, rng), inside.pop())
        )(monkeypatch)
        wrapped(
            "regression.mixed.MixedModel.log_density",
            lambda height, own: height(own) + 2 * own.free.sum() * (own in inside),
        )(monkeypatch)

    return change


def _overdispersed(solve, system, effects):
    solve(system, np.multiply(effects, 2, out=effects))


def _favouring_fit(transport, graph, old, new, rng):
    """As if the stand-in's likelihood counted several times over."""
    moved, log_ratio = transport(graph, old, new, rng)
    return moved, log_ratio + 3 * old.count * (np.linalg.slogdet(new.dense)[1] - np.linalg.slogdet(old.dense)[1])


def _zero_filled(draw, noise, vectors, rng):
    return draw(noise, vectors * noise.observed.T, rng)


def _weakened(where):
    def wrapper(multiply, source, part):
        multiply(source, part)
        part.xy = part.xy * (0.2 if where(source, part) else 1.0)

    return wrapper


def _mirrored(move):
    move.noise.offset = -move.noise.offset


def _noisier(move):
    move.flat.kept[1:] += np.sqrt(3 * move.source.variance) * _RNG.standard_normal(len(move.flat.fit))


def _inflated(begin, state, rng):
    """The slab variances are drawn as if the coefficients were larger."""
    state.part.theta *= 3
    begin(state, rng)


_RNG = np.random.default_rng(0)
FAULTS = {
    "size odds": _odds(_DOWN_UP, "conditional.part"),
    "likelihood": misled(_DOWN_UP, "conditional.part.xy", lambda xy: 0.7 * xy),
    "variance": misled(_SCALES, "part.variance_prior", lambda prior: prior + np.array([1.5, 0, 0, 0])),
    "rate": misled(_SCALES, "part.rate_prior", lambda prior: prior + np.array([1.5, 0])),
    "visits": misled("moves.visits.WorkingSet.step", "_arrivals", lambda arrivals: 8 * arrivals),
    "blocks": misled(_DOWN_UP, "conditional.part.xx", lambda gram: np.diag(gram.diagonal())),
    "parts": wrapped("regression.rows.RowSource.multiply", _weakened(lambda source, part: len(part.others))),
    **{move: _odds(MOVES[move]) for move in ("jumps", "leaps", "toggles", "flips")},
    "leaps' variance": misled(MOVES["leaps"], "part.yy", lambda yy: yy / 100),
    "leaps' rate": misled(MOVES["leaps"], "part.rate_prior", lambda prior: prior * [1, 20]),
    "wide units": wrapped("selection.wide.WideConditional._log_factor", lambda factor, *given: factor(*given) + 2),
    "groups' variance": wrapped("selection.wide.WideConditional.begin", _inflated),
    "groups' rate": misled(
        "moves.scales.GroupScales.draw_rate", "part.rate_prior", lambda prior: prior + np.array([1.5, 0])
    ),
    "levels' scale": wrapped("design.factors.Factor.basis", lambda basis, factor: basis(factor) / 2),
    "large units": wrapped("moves.large_units._Factorised.log_factor", lambda factor, *given: factor(*given) + 1.5),
    "strata": followed("selection.strata.Odds.update", lambda odds: setattr(odds, "second", odds.second + 1.5)),
    "one stratum": misled("selection.strata.OneStratum.step", "_stratum", lambda stratum: 1 - stratum),
    "together": wrapped(
        "moves.together._Team.log_weight", lambda weigh, team, point: weigh(team, point) + 1.5 * len(point.t)
    ),
    "together's proposal": wrapped("moves.together._log_gamma", lambda density, shape, x: density(shape, x) + shape),
    "coordinates": _tilted(MOVES["coordinates"], "along.model"),
    "elliptical": _tilted("moves.free.Elliptical.step", "model"),
    "flat effects": followed("model.plain._DrawFlat.step", _noisier),
    "effects": wrapped("regression.system.System.solve_effects", _overdispersed),
    "several variances": altered("errors.normal._Several.update", errors=lambda errors: 1.4 * errors),
    "student shape": wrapped("errors.student._Shape.log_density", lambda height, shape, x: height(shape, x) + 2 * x),
    "student weights": misled("errors.student.StudentNoise.reweigh", "shape.df", lambda df: df + 3),
    "mixture clusters": misled("errors.mixture._Mixture._sweep", "hyper.mass_shape", lambda shape: shape + 3),
    "mixture components": altered("errors.mixture._Mixture._move_components", errors=lambda errors: 3 * errors),
    "mixture sides": followed("errors.mixture._MixtureFlips._draw_rows", _mirrored),
    "inverse wishart": misled(f"{_WISHART}.update", "df", lambda df: df + 3),
    "covariance after toggles": misled(
        "errors.unstructured._WishartToggles.step", "noise.scale", lambda scale: 6 * scale
    ),
    "imputation": wrapped(f"{_WISHART}.draw", _zero_filled),
    "seldom pairs": altered(MOVES["seldom pairs"], log_density=_leaning(3)),
    "graph edges": altered("errors.graphical.update_graph", log_odds=lambda odds: odds + 1),
    "graph toggles": _odds(MOVES["toggles"]),
    "graph toggles' ratio": wrapped(MOVES["graph toggles"], _favouring_fit),
    "stretches": altered(MOVES["stretches"], log_density=_leaning(5), height=lambda _: None),
    "graph scales": altered("errors.graphical.rescale_graph", diagonal_rate=lambda rate: 3 * rate),
    "bounded graph's constant": altered("errors.graph_bounded.toggle_edges", rate=lambda rate: 30 * rate),
    "bounded graph's entries": altered("errors.graph_bounded.update_entries", count=lambda count: count + 9),
    "graph imputation": wrapped("errors.graphical.complete", lambda _, values, observed, *rest: values * observed.T),
    "true values' gram": wrapped("regression.rows.RowSource.multiply", _weakened(lambda own, _: hasattr(own, "term"))),
    "true values' deviations": wrapped(
        "terms.true_values._GroupEffects.evaluate",
        lambda height, own, free, system: height(own, free, system) + 2 * free[0],
    ),
    "true values' groups": misled("terms.true_values.TrueValues.end", "model.system.sparse.values", lambda z: z / 3),
    "true values' effects": misled("terms.true_values.TrueValues.end", "model.effects", lambda effects: effects + 0.5),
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
        design, pool = read_rows(formula, table, candidates, options), _ThisThread()
        self._model = model = target_of(design, options, pool)
        self._chain, self._design, self._scale = Chain(model.start(), rng), design, model.setting.scale[:, None]
        self._warm_up = WarmUp(
            model.fixed, None, 0.01, [self._chain], Runner(pool, 1, lambda: False, lambda: None), rng
        )
        self._state, self._free = self._chain.state, []
        self._chain.reset(self._warm_up.tuning, thinning=False)
        self._shift = np.nan_to_num(design.rows.y.T - model.setting.y * self._scale)
        self._me = self._state.sources[1].term if design.measured else None
        prefixes = [f"{name}:" for name in design.responses] if len(design.responses) > 1 else [""]
        own = [prefix + name for prefix in prefixes for name in design.candidates]
        self._regressions = [(own, "rate", self._to_user(model.setting.scale))]
        for name, unit in zip(self._me.names, self._me.unit, strict=True) if self._me else ():
            names = [f"true {name} {other}" for other in design.candidates]
            self._regressions.append((names, f"rate of true {name}", self._to_user(np.array([unit]))))
        self._prefixes = prefixes

    def _to_user(self, scales):
        """The matrix that takes the sampler's coefficients to the user's."""
        columns = self._model.columns
        return columns.in_user_units(eye_array(len(scales) * columns.shape[1], format="csr"), scales).toarray()

    def adapt(self):
        """Fit the moves to the steps so far."""
        self._warm_up._fit_references([np.concatenate(draws) for draws in zip(*self._free, strict=True)])
        self._chain.reset(self._warm_up.tuning, thinning=False)

    def step(self):
        """Take one block. Returns the state, and what the drawn effects add to the responses' cells."""
        model, rows, last, history = self._model, self._design.rows, np.array([0]), self._chain.history
        history._chunks, history._seen = [], 0
        self._chain.advance(1)
        columns = [column.pick(slice(-1, None)) for column in history.columns(history.count)]
        self._free.append(self._state.free(columns))
        record = self._state.unpack(columns)
        terms, noises = model.finish(record)
        state = {name: draws[0] for part in (*terms, *noises) for name, draws in part.nuisance().items()}
        sizes = {"size": record["size"]} | sizes_by_stratum(model.slab, model.columns, record["coefficients"][0])
        state |= {name: draws[0] for name, draws in sizes.items()}
        for source, (names, rate, unit) in zip(self._state.sources, self._regressions, strict=True):
            state |= dict(zip(names, source.support.values @ unit, strict=True)) | {rate: source.support.rate}
        for prefix, values in zip(self._prefixes, terms[0].coefficients[0], strict=True):
            state |= {prefix + name: value for name, value in zip(terms[0].names, values, strict=True)}
        theta = np.reshape([state[name] for name in self._regressions[0][0]], (len(self._scale), -1))
        effects = sum(term.mean(rows, last)[0] for term in terms[: len(terms) - bool(self._me)])
        effects = effects - (theta @ model.columns.centre)[:, None]
        if me := self._me:
            state |= dict(zip(me.names, terms[-1].slopes[0], strict=True))
            levels = [own.level + own.model.effects[own.model.kept_effects[0]] for own in self._state.sources[1:]]
            state |= {f"true {name}": level for name, level in zip(me.names, me.origin + me.unit * levels, strict=True)}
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
            factor, unit = self._state.noise, self._model.setting.noise_scale[0]
            return {"variances": (unit / factor.scale) ** 2 / state.get("sigma2", 1), "offsets": unit * factor.offset}
        if not hasattr(draws, "layout"):
            return {}
        labels, found = draws.layout.labels, {"covariance": draws.covariance[0]}
        for j, k in zip(*np.tril_indices(len(labels), -1), strict=True):
            found[f"covariance {labels[j]} {labels[k]}"] = draws.covariance[0, j, k]
            if draws.edges is not None:
                found[f"edge {labels[j]} {labels[k]}"] = float(self._state.noise._omega[j, k] != 0)
        return found

    def restart(self, fresh):
        """Take from a state what would otherwise wander slowly, and return that part. `see` must follow."""
        state, taken = self._state, {}
        for source, (names, rate, unit) in zip(state.sources, self._regressions, strict=True):
            taken |= {name: fresh.get(name, 0.0) for name in names}
            values = np.array([taken[name] for name in names])
            source.support.set(np.arange(len(unit)), np.linalg.lstsq(unit.T, values)[0] * (unit * values).any(axis=1))
            source.support.rate = fresh.get(rate, source.support.rate)
        unit = self._model.setting.noise_scale**2
        if self._model.fixed:
            state.source.variance = fresh["sigma2"] / unit[0]
            return taken | {"sigma2": fresh["sigma2"]}
        noise = state.noise
        if hasattr(noise, "_variances"):
            taken["covariance"] = np.diag([fresh[f"sigma2[{name}]"] for name in self._design.responses])
            noise.set(taken["covariance"] / unit)
        elif hasattr(noise, "_basis"):
            taken["curve"] = fresh["curve"]
            self._free_of(noise)[:] = np.log(np.linalg.lstsq(noise._basis.T, fresh["curve"] / unit)[0].clip(1e-20))
        elif "sigma2" in fresh and hasattr(noise, "shape") and noise.shape.variance.learned:
            noise.scale = noise.scale * np.sqrt(noise.shape.sigma2 * unit[0] / fresh["sigma2"])
            taken["sigma2"], noise.shape.sigma2 = fresh["sigma2"], fresh["sigma2"] / unit[0]
        elif "sigma2" in fresh and hasattr(noise, "_variance") and noise._variance.learned:
            taken["sigma2"] = fresh["sigma2"]
            self._free_of(noise)[0] = np.log(fresh["sigma2"] / unit[0])
        if me := self._me:
            taken |= {name: fresh[name] for name in (*me.names, "true means")}
            slopes = np.array([fresh[name] for name in me.names]) * me.unit / self._scale[0]
            self._free_of(me)[: len(slopes)] = (slopes - me._slope_mean) / me._slope_unit
            for group in self._groups:
                sd = fresh[group.name(me.names)] * group.term.scale / me.unit[group.covariate]
                state.sources[1 + group.covariate].model.free[me.groups.index(group.term)] = np.log(sd)
            me.means = (fresh["true means"].T - me.origin) / me.unit
            for own in state.sources[1:]:
                own._selected = own.level + own.support.theta @ own.stored.take(own.support.index)
        return taken

    def _free_of(self, piece):
        model = self._state.model
        return model.free[slice(*model.ends[model.pieces.index(piece) :][:2])]

    def see(self, cells, errors):
        """Make these the data, and the effects those that leave these errors, which some moves rely on."""
        model, state = self._model, self._state
        cells, observed = cells.reshape(-1, len(self._design.rows)), model.setting.observed
        y = (cells[: len(observed)] - self._shift) / self._scale * observed
        if model.fixed:
            fresh = PlainState(model.columns, model.slab, y[0], state._variance, 0)
            state.source.xy, state.source.yy, state.flat.fit = fresh.source.xy, fresh.source.yy, fresh.flat.fit
            return
        if me := self._me:
            me.values = (cells[1:].T - me.origin) / me.unit
        mixed, source = state.model, state.sources[0]
        mixed.unexplained = y - source._fit(source.support.index, source.support.theta)
        mixed.changed()
        mixed.log_density()
        if state.noise.collapsed:
            columns = np.zeros((len(mixed.effects), *y.shape))
            for unit, column in zip(np.eye(len(columns)), columns, strict=True):
                mixed.system.add_fit(unit, 1.0, column)
            fitted = mixed.unexplained - mixed.outer_offset - errors.reshape(y.shape) / self._scale
            mixed.effects = np.linalg.lstsq(columns[:, observed].T, fitted[observed])[0]
