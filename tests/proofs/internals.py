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

from slabfit.data.design.rows import Spells
from slabfit.fitting.run import read_rows
from slabfit.models.kinship.default import with_relatives
from slabfit.models.observations.cox.risk_sets import moments, risk_sets
from slabfit.models.options import Options
from slabfit.models.slabs import sizes_by_stratum
from slabfit.models.states.plain import PlainState
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.chain import Chain, Runner
from slabfit.sampler.engine.history import History
from slabfit.sampler.engine.tally import ESTIMATE, PLAIN
from slabfit.sampler.selection.conditional import OPEN, TILT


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


_PLAN = "sampler.adapt.warmup.make_plan"


def planned(**attributes):
    return wrapped(_PLAN, lambda make, *given: replace(make(*given), **attributes))


def with_teams(*teams):
    rows = np.array([[*team, *[-1] * (max(map(len, teams)) - len(team))] for team in teams])

    def make(original, source, fixed, guess, size, found, *rest):
        return original(source, fixed, guess, size, rows if source.support.slab.reported else found, *rest)

    return [wrapped(_PLAN, make)]


def with_chances(most):
    """Whatever warm-up finds, no unit outside a team has a larger chance of joining a working set."""
    return [
        wrapped(
            "sampler.adapt.plan._chances",
            lambda chances, *given: np.minimum(found := chances(*given), np.resize(most, len(found))),
        )
    ]


def expecting(least, most):
    """Whatever warm-up finds, the plan is for a support whose size is in this range."""
    return [altered(_PLAN, size=lambda size: min(max(size, least), most))]


def giving(target, value):
    """Every call returns this."""
    return wrapped(target, lambda *_: value)


def with_hard_rows(which):
    """Whatever warm-up finds, these rows of a surrogate are hard."""
    return [
        constant("sampler.constants.GOOD_ACCEPTANCE", 2.0),
        wrapped(
            "models.states.surrogate.RowApproximation.next_hard_rows",
            lambda _, learnt, *rest: np.arange(len(learnt.surrogate.anchor))[which],
        ),
    ]


def with_flip_share(share):
    """Of the time of a block under a surrogate."""
    return [
        constant("sampler.constants.LEAST_FLIP_SHARE", share),
        constant("sampler.constants.URGENT_FLIP_SHARE", share),
        constant("sampler.constants.FLIP_SHARE", 0.0),
    ]


def skipped(target):
    return [wrapped(target, lambda *_: None)]


def watch(monkeypatch, move):
    """A list that grows with each call of one of `MOVES`."""
    calls = []
    wrapped(MOVES[move], lambda original, *given: calls.append(None) or original(*given))(monkeypatch)
    return calls


MOVES = {
    "parts": "sampler.moves.visits.VisitParts.step",
    "blocks": "sampler.moves.visits.Order.draw",
    "jumps": "sampler.moves.jumps.Jumps.step",
    "leaps": "sampler.moves.leaps.Leaps.step",
    "graph toggles": "models.errors.graphical.transport",
    "stretches": "models.errors.graph_stretch.slice_step",
    "large units": "sampler.moves.aside.DownUpBeside._toggle",
    "set aside": "sampler.moves.aside.DownUpBeside.step",
    "kept factors": "sampler.selection.wide.WideConditional._factorise",
    "together": "sampler.moves.together.Together.step",
    "toggles": "sampler.moves.toggles.Toggles.toggle",
    "flips": "sampler.moves.flips.Flips.flip",
    "seldom pairs": "models.errors.unstructured.slice_step",
    "coordinates": "sampler.moves.free.Coordinates.step",
    "one coordinate": "sampler.moves.free.OneCoordinate.step",
    "condensed": "sampler.surrogate.condensed.CondensedRows.observe",
    "all rows": "sampler.surrogate.frames.AllRows.observe",
    "padded": "sampler.surrogate.rows.WorkingRows.pad",
    "rare flips": "sampler.surrogate.flips.RareFlips.run",
    "column flips": "sampler.surrogate.flips.ColumnFlips.swaps",
    "seldom flips": "sampler.surrogate.flips.ColumnFlips.run",
    "unit flips": "sampler.surrogate.unit_flips.UnitFlips.run",
    "unit swaps": "sampler.surrogate.unit_swaps.UnitSwaps.run",
    "stretch": "sampler.surrogate.flips.Stretch.step",
}
_CLASSES = "models.observations.classes"
_CUMULATIVE = f"{_CLASSES}.cumulative.CumulativeLikelihood"
_JUDGE, _CONDENSES = "sampler.surrogate.correction.Judge", "models.states.surrogate.SurrogateState._repays_condensing"

_NO_REFERENCE = [giving("sampler.adapt.warmup._reference", None)]
_LARGE = [constant("sampler.constants.ONE_BLOCK", 0.3), *expecting(1.0, 1.0)]
_NO_STEPS = [planned(steps=0)]
_ONLY_TOGGLES = [*_NO_STEPS, *skipped(MOVES["jumps"]), *skipped(MOVES["leaps"])]
PATHS = {
    "working sets": [*with_chances([0.5, 0.25, 1.0]), constant("sampler.constants.WHOLE_GRAM", 0)],
    "blocks": _LARGE,
    "parts": [*_LARGE, constant("sampler.constants.PART", (2, 2))],
    "pairs": with_teams([0, 1], [1, 2]),
    # Of two responses with two candidates each: each column, both, and every coefficient.
    "teams": with_teams([0, 2], [1, 3], [0, 1, 2, 3], [0], [1], [2], [3]),
    "one column's teams": with_teams([0, 1, 2], [0, 1], [0], [1], [2]),
    "flips": [*_NO_STEPS, constant("sampler.constants.FLIPS", 100.0)],
    "jumps": [*_NO_STEPS, *skipped(MOVES["leaps"])],
    "leaps": [*_NO_STEPS, *skipped(MOVES["jumps"]), *skipped("models.errors.unstructured._WishartToggles.step")],
    # Of two units, the first of which is a group; and of three candidates and their products.
    "together": [
        *with_teams([0, 1], [0]),
        *_NO_STEPS,
        giving("sampler.surrogate.schedule.CorrectedSchedule.mixed_chance", 1.0),
    ],
    "large units": [constant("sampler.constants.LARGE_UNIT", 1), constant("sampler.constants.KEPT", (1, 1))],
    "pairs of both strata": with_teams([0, 1], [1, 3], [4, 5]),
    "toggles": _ONLY_TOGGLES,
    "graph toggles": _ONLY_TOGGLES,
    "stretches": [constant("models.errors.graph_stretch.STIFF", 0), constant("models.errors.graphical.SWEEPS", 1)],
    "unintegrated": [constant("sampler.constants.MOST_INTEGRATED", 0)],
    "seldom pairs": [constant("models.errors.unstructured.SELDOM", 1.1)],
    "coordinates": _NO_REFERENCE,
    "set aside": [wrapped("sampler.adapt.plan._aside", lambda _, slab, guess, *rest: np.full(len(guess), 0.5))],
    "pseudo-prior": [
        wrapped("sampler.adapt.warmup.typical_variances", lambda _, slab, draws, earlier: 0 * earlier + 3)
    ],
    "kept factors": [],
    # The rest are for a likelihood that is not Gaussian.
    "no hard rows": with_hard_rows(slice(0)),
    "some hard rows": with_hard_rows(slice(1, None, 3)),
    "all hard rows": with_hard_rows(slice(None)),
    "padded": [constant("sampler.constants.MOST_TRIALS", 0)],
    "condensed": [giving(_CONDENSES, True)],
    "all rows": [giving(_CONDENSES, False)],
    "one coordinate": _NO_REFERENCE,
    "only proposals": [
        wrapped("sampler.surrogate.schedule.CorrectedSchedule.exact_moves", lambda *_: []),
        constant("sampler.constants.TEAM_SHARE", 100.0),
    ],
    "no proposals": [giving(f"{_JUDGE}.accepts", False), constant("sampler.constants.MOST_ROUNDS", 2)],
    "rare flips": [constant("sampler.constants.RARE_SHARE", 0.3), *with_flip_share(10.0)],
    "column flips": [*with_flip_share(10.0), constant("sampler.constants.FEW_EVENTS", 0), *skipped(MOVES["stretch"])],
    "unit flips": [*with_flip_share(10.0), constant("sampler.constants.FEW_EVENTS", 1e9), *skipped(MOVES["stretch"])],
    "unit swaps": [constant("sampler.constants.HELD", -1.0)],
    "seldom flips": [
        altered(_PLAN, guess=lambda guess: np.full(len(guess), 0.01)),
        *with_flip_share(0.05),
    ],
    "stretch": [constant("sampler.constants.STRETCHED", -1.0), *with_flip_share(1e-9)],
    "seldom visited": with_chances(0.3),
    "unguarded": skipped("sampler.engine.tally.Estimate._guard"),
}
"""By name, the changes that send any problem down a path. Under flips, jumps, leaps or toggles, that move alone
changes the support."""
LARGE_IN_PARTS = expecting(60, np.inf)
_DOWN_UP, _SCALES, _WISHART = (
    "sampler.moves.down_up.DownUp.step",
    "sampler.moves.scales.Scales.step",
    "models.errors.unstructured._Unstructured",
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
            "sampler.regression.mixed.MixedModel.log_density",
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


def _without_pseudo_prior(state):
    """The slab variances come from their proposal, but count as if they came from their prior."""
    state.vectors[TILT, : state.units] = state.part.tilt
    state.vectors[OPEN, : state.units] = state.part.tilt * (state.vectors[OPEN, : state.units] > 0)


def _kept_factor_off(factorise, state, first, w, rank, root):
    return factorise(state, first, w, rank, root) - 4 * np.shares_memory(root, state._roots)


def _without_the_members_aside(move_rest, move, inside, rng):
    """The other units' step forgets that those set aside explain some of the response."""
    move._table[: move._factored, -1] = 0.0
    move_rest(move, inside, rng)


def _scaled(target, path, factor):
    """After each call of a method, the array `self.<path>` is multiplied by a factor."""
    return followed(target, lambda struct: np.multiply(own := attrgetter(path)(struct), factor, out=own))


def _shifted(target, path, by):
    return followed(target, lambda struct: np.add(own := attrgetter(path)(struct), by, out=own))


def _plus(target, by):
    return wrapped(target, lambda original, *given: original(*given) + by)


def _heavier_latents(draw, likelihood, eta, rows, weights, responses, rng):
    draw(likelihood, eta, rows, weights, responses, rng)
    weights *= 4


def _without_quadratic(excess, rows, eta):
    """As if the surrogate's own density were not divided out."""
    excess(rows, eta)
    return rows.log_likelihood


def _others_overcounted(multiply, source, part):
    multiply(source, part)
    part.xy = part.xy - 4 * np.sign(source._gram[part.index][:, part.others] @ source.support.values[part.others])


def _observed_once(observe, frame, rows):
    """The regression keeps its first rows, while the surrogate drifts."""
    if not vars(frame).setdefault("observed", False):
        observe(frame, rows)
    frame.observed = True


def _at_the_mode(draw, proposal, rng):
    """Its draws are not as spread out as their weights assume."""
    draw(proposal, rng)
    proposal.value = (proposal.value + 3 * proposal._mode) / 4
    proposal.weigh()


def _swapped_one_way(swap, flips, member, other, *rest):
    return other > member and swap(flips, member, other, *rest)


def _stretched_under_another_prior(step, move, rng):
    support = move._source.support
    support.slab.rate_prior[0] *= 4
    step(move, rng)
    support.slab.rate_prior[0] /= 4


def _intercept_stays(stretch, state, skew, rng):
    """The predictor takes the shear, and the intercept does not."""
    before = state.model.effects[0]
    stretch(state, skew, rng)
    state.model.effects[0] = before


def _fresh_normals(observe, frame, rows):
    """The normals that are held are not those of the present effects."""
    observe(frame, rows)
    if frame._holds:
        frame._normals = 0.5 * frame._normals


def _overpadded(pad, weights, responses, fit, rotation, rng):
    largest, padded = pad(weights, responses, fit, rotation, rng)
    return 4 * largest, padded


def _leaning_likelihood(density, likelihood):
    """As if a Jacobian were counted twice."""
    return density(likelihood) + 2 * likelihood.free.sum()


_ROWS, _FLIPS, _RELATED = (
    "sampler.surrogate.rows.WorkingRows",
    "sampler.surrogate.flips.SingleFlips",
    "models.kinship.related_surrogate",
)
_RNG = np.random.default_rng(0)
FAULTS = {
    "size odds": _odds(_DOWN_UP, "conditional.part"),
    "likelihood": misled(_DOWN_UP, "conditional.part.xy", lambda xy: 0.7 * xy),
    "variance": misled(_SCALES, "part.variance_prior", lambda prior: prior + np.array([1.5, 0, 0, 0])),
    "rate": misled(_SCALES, "part.rate_prior", lambda prior: prior + np.array([1.5, 0])),
    "visits": misled("sampler.moves.visits.WorkingSet.step", "_arrivals", lambda arrivals: 8 * arrivals),
    "blocks": misled(_DOWN_UP, "conditional.part.xx", lambda gram: np.diag(gram.diagonal())),
    "parts": wrapped("sampler.regression.rows.RowSource.multiply", _weakened(lambda source, part: len(part.others))),
    **{move: _odds(MOVES[move]) for move in ("jumps", "leaps", "toggles", "flips")},
    "leaps' variance": misled(MOVES["leaps"], "part.yy", lambda yy: yy / 100),
    "leaps' rate": misled(MOVES["leaps"], "part.rate_prior", lambda prior: prior * [1, 20]),
    "wide units": wrapped(
        "sampler.selection.wide.WideConditional._log_factor", lambda factor, *given: factor(*given) + 2
    ),
    "groups' variance": wrapped("sampler.selection.wide.WideConditional.begin", _inflated),
    "groups' rate": misled(
        "sampler.moves.scales.GroupScales.draw_rate", "part.rate_prior", lambda prior: prior + np.array([1.5, 0])
    ),
    "levels' scale": wrapped("data.design.factors.Factor.basis", lambda basis, factor: basis(factor) / 2),
    "large units": _plus("sampler.moves.aside.DownUpBeside.log_factor", 1.5),
    "set aside": wrapped("sampler.moves.aside.DownUpBeside._move_rest", _without_the_members_aside),
    "odds beside": _odds("sampler.moves.aside.DownUpBeside._move_rest"),
    "pseudo-prior": followed("sampler.selection.wide.WideConditional.begin", _without_pseudo_prior),
    "kept factors": wrapped(MOVES["kept factors"], _kept_factor_off),
    "strata": wrapped(
        "sampler.selection.strata.Odds.log_ratio",
        lambda log_ratio, odds, stratum, inside: log_ratio(odds, stratum, inside) + 1.5 * stratum,
    ),
    "one stratum": misled("sampler.selection.strata.OneStratum.step", "_stratum", lambda stratum: 1 - stratum),
    "together": wrapped(
        "sampler.moves.together._Team.log_weight", lambda weigh, team, point: weigh(team, point) + 1.5 * len(point.t)
    ),
    "together's proposal": wrapped(
        "sampler.moves.together._log_gamma", lambda density, shape, x: density(shape, x) + shape
    ),
    "coordinates": _tilted(MOVES["coordinates"], "along.model"),
    "elliptical": _tilted("sampler.moves.free.Elliptical.step", "model"),
    "flat effects": followed("models.states.plain._DrawFlat.step", _noisier),
    "effects": wrapped("sampler.regression.system.System.solve_effects", _overdispersed),
    "several variances": altered("models.errors.normal._Several.update", errors=lambda errors: 1.4 * errors),
    "likelihood's parameters": wrapped("sampler.surrogate.likelihood.Likelihood.log_density", _leaning_likelihood),
    "student weights": misled("models.errors.student.StudentNoise.reweigh", "likelihood._known_df", lambda df: df + 3),
    "innovations' weights": misled(
        "models.errors.student_series.StudentSeriesNoise.update", "_sigma2", lambda v: 4 * v
    ),
    "true series": wrapped(
        "models.terms.true_series.SeriesPrior.evaluate",
        lambda height, own, free, system: height(own, free, system) + 2 * free[0],
    ),
    "mixture clusters": misled("models.errors.mixture._Mixture._sweep", "hyper.mass_shape", lambda shape: shape + 3),
    "mixture components": altered("models.errors.mixture._Mixture._move_components", errors=lambda errors: 3 * errors),
    "mixture sides": followed("models.errors.mixture._MixtureFlips._draw_rows", _mirrored),
    "inverse wishart": misled(f"{_WISHART}.update", "df", lambda df: df + 3),
    "covariance after toggles": misled(
        "models.errors.unstructured._WishartToggles.step", "noise.scale", lambda scale: 6 * scale
    ),
    "imputation": wrapped(f"{_WISHART}.draw", _zero_filled),
    "seldom pairs": altered(MOVES["seldom pairs"], log_density=_leaning(3)),
    "graph edges": altered("models.errors.graphical.update_graph", log_odds=lambda odds: odds + 1),
    "graph toggles": _odds(MOVES["toggles"]),
    "graph toggles' ratio": wrapped(MOVES["graph toggles"], _favouring_fit),
    "stretches": altered(MOVES["stretches"], log_density=_leaning(5), height=lambda _: None),
    "graph scales": altered("models.errors.graphical.rescale_graph", diagonal_rate=lambda rate: 3 * rate),
    "bounded graph's constant": altered("models.errors.graph_bounded.toggle_edges", rate=lambda rate: 30 * rate),
    "bounded graph's entries": altered("models.errors.graph_bounded.update_entries", count=lambda count: count + 9),
    "graph imputation": wrapped(
        "models.errors.graphical.complete", lambda _, values, observed, *rest: values * observed.T
    ),
    "true values' gram": wrapped(
        "sampler.regression.rows.RowSource.multiply", _weakened(lambda own, _: hasattr(own, "term"))
    ),
    "true values' deviations": wrapped(
        "models.terms.true_values._GroupEffects.evaluate",
        lambda height, own, free, system: height(own, free, system) + 2 * free[0],
    ),
    "true values' groups": misled(
        "models.terms.true_values.TrueValues.end", "model.system.sparse.values", lambda z: z / 3
    ),
    "true values' effects": misled(
        "models.terms.true_values.TrueValues.end", "model.effects", lambda effects: effects + 0.5
    ),
    # The rest are in the sampler of a likelihood that is not Gaussian.
    "no correction": giving(f"{_JUDGE}.accepts", True),
    "excess": wrapped(f"{_ROWS}.excess", _without_quadratic),
    "polya-gamma weights": wrapped(
        "models.observations.binomial.BinomialLikelihood.draw_row_latents", _heavier_latents
    ),
    "levels' weights": wrapped(f"{_CUMULATIVE}.draw_row_latents", _heavier_latents),
    "stretched cuts": wrapped(f"{_CUMULATIVE}.stretch", lambda stretch, *given: stretch(*given) + 3 * given[1]),
    "binomial terms": altered(f"{_CLASSES}.stages.SoftmaxLikelihood.total_beside", rows=lambda rows: rows[:0]),
    "stretched intercepts": misled(MOVES["stretch"], "_precision", lambda precision: 0.0),
    "shared variance": misled(f"{_CLASSES}.staged.StagedTerm.evaluate", "_copies", lambda copies: copies / 2),
    "student latents": wrapped("models.errors.student.StudentLikelihood.draw_row_latents", _heavier_latents),
    "padding": _shifted(f"{_ROWS}.pad", "latent_responses", 1.0),
    "padding's excess": wrapped(f"{_ROWS}.padding_excess", lambda excess, *given: -3 * excess(*given)),
    "condensed gram": followed(
        "sampler.surrogate.condensed.Condensation.__init__", lambda own: np.multiply(own.gram, 10.0, out=own.gram)
    ),
    "condensed parts": wrapped("sampler.surrogate.condensed.CondensedSource.multiply", _others_overcounted),
    "condensed predictor": altered(
        "sampler.surrogate.condensed.CondensedRows.predict", change=lambda change: change / 2
    ),
    "exposures": _scaled(
        "models.observations.cox.likelihood.PartialLikelihood.draw_shared_latents", "exposure", np.linspace(0.4, 2.5, 8)
    ),
    "drift": wrapped(MOVES["all rows"], _observed_once),
    "one coordinate": _tilted(MOVES["one coordinate"], "along.model"),
    "refusals": wrapped("sampler.surrogate.frames.Frame.restore", lambda *_: None),
    "exact flips": _odds(f"{_FLIPS}.flip"),
    "unit swaps": wrapped("sampler.surrogate.unit_swaps.UnitSwaps.swap", _swapped_one_way),
    "swaps": wrapped("sampler.surrogate.flips.ColumnFlips.swap", _swapped_one_way),
    "rescaling": misled(f"{_FLIPS}.rescale", "part.support.rate", lambda rate: -6 * rate),
    "carriers": altered("sampler.surrogate.flips.CarrierWalk.focus", rows=lambda rows: rows - 1),
    "shear": misled(MOVES["rare flips"], "_usual", lambda usual: 0 * usual),
    "unit flips": _odds("sampler.surrogate.unit_flips.UnitFlips.visit"),
    "units' proposal": wrapped("sampler.surrogate.unit_flips.ModeProposal.draw", _at_the_mode),
    "stretch": wrapped(MOVES["stretch"], _stretched_under_another_prior),
    "stretch at a fixed rate": misled(MOVES["stretch"], "_source.support.rate", lambda rate: -2 * rate),
    "flips' estimates": misled(f"{_FLIPS}.flip_and_tally", "_counted", lambda counted: 1 - counted),
    "estimates": wrapped(
        "sampler.selection.support.Part.count", lambda count, part, pip: count(part, np.minimum(pip + 0.1, 1.0))
    ),
    "unweighted estimates": giving("sampler.surrogate.correction.Weighing.weight", 1.0),
    "polygenic stretch": altered("models.kinship.polygenic.slice_step", log_density=_leaning(3)),
    "polygenic shear": wrapped(f"{_RELATED}.RelatedState.stretch", _intercept_stays),
    "held normals": wrapped(f"{_RELATED}.RotatedRows.observe", _fresh_normals),
    "one weight": wrapped(f"{_RELATED}.pad_to_largest", _overpadded),
    "second model": _shifted(f"{_RELATED}.GroupedRows.observe", "response.offset", np.arange(8) % 4 / 2),
}
"""By name, one planted error each."""


class _ThisThread(Executor):
    def submit(self, function, *arguments):
        (future := Future()).set_result(function(*arguments))
        return future


def assembled(formula, table, candidates, **options):
    """The model of a call to `fit`. No test builds one in another way."""
    options = Options(**options, chains=1, threads=1)
    design = with_relatives(read_rows(formula, table, candidates, options), options)
    return target_of(design, options, _ThisThread())


def warmed_up(model, rng):
    """A chain of the model that is ready to advance, and its warm-up."""
    chain = Chain(model.start(), rng)
    warm_up = WarmUp(model.fixed, None, 0.01, [chain], Runner(_ThisThread(), 1, lambda: False, lambda: None), rng)
    chain.reset(warm_up.tuning, thinning=False)
    return chain, warm_up


class Stepper:
    """A warmed-up chain whose data can be swapped. Every prior stays as the first data made it.

    All values are in the user's units, and states are as `oracles.data` describes them.
    """

    def __init__(self, formula, table, candidates, options, rng):
        self._model = model = assembled(formula, table, candidates, **options)
        self._design = design = model.setting.design
        self._scale = model.setting.scale[:, None]
        self._chain, self._warm_up = warmed_up(model, rng)
        self._state, self._free = self._chain.state, []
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
        finished = model.finish(record)
        terms, noises = [finished.named, *finished.terms], finished.noise.factors
        state = {name: draws[0] for part in (*terms, *noises) for name, draws in part.nuisance().items()}
        sizes = {"size": record["size"]} | sizes_by_stratum(model.slab, model.columns, record["coefficients"])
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
        if hasattr(draws, "df"):
            noise = self._state.noise
            return {"innovations": noise.roots[np.argsort(noise.filter.order)] ** -2}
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
        elif "sigma2" in fresh and hasattr(noise, "likelihood") and noise.likelihood.variance.learned:
            taken["sigma2"] = fresh["sigma2"]
            factor = fresh["sigma2"] / (noise.likelihood.sigma2() * unit[0])
            noise.scale = noise.scale / np.sqrt(factor)
            noise.likelihood.free[0] += np.log(factor)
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
            for j, name in enumerate(me.names):
                if f"rho(true {name})" in fresh:
                    share = 2 * fresh[f"rho(true {name})"] - 1
                    sd = fresh[f"sd(true {name}|time)"] / me.unit[j]
                    state.sources[1 + j].model.free[-2:] = np.log([sd, share / (1 - share)])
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
            fresh = PlainState(model.columns, model.slab, y[0], state._variance, "named", "noise")
            state.source.xy, state.source.yy, state.flat.fit = fresh.source.xy, fresh.source.yy, fresh.flat.fit
            return
        if me := self._me:
            me.values = (cells[1:].T - me.origin) / me.unit
        mixed, source = state.model, state.sources[0]
        mixed.unexplained = y - source.fit(source.support.index, source.support.theta)
        mixed.changed()
        mixed.log_density()
        if state.noise.collapsed:
            columns = np.zeros((len(mixed.effects), *y.shape))
            for unit, column in zip(np.eye(len(columns)), columns, strict=True):
                mixed.system.add_fit(unit, 1.0, column)
            fitted = mixed.unexplained - mixed.outer_offset - errors.reshape(y.shape) / self._scale
            mixed.effects = np.linalg.lstsq(columns[:, observed].T, fitted[observed])[0]


class LikelihoodStepper:
    """A warmed-up chain under a likelihood that is not Gaussian, whose data and parameters can be swapped.

    The response must not be rescaled. `theta` is for the sampler's own columns, whose units have the `widths`.
    """

    def __init__(self, formula, table, candidates, options, rng):
        self._model = model = assembled(formula, table, candidates, **options)
        self._chain, warm_up = warmed_up(model, rng)
        self._tuning = warm_up.tuning
        self._state = state = self._chain.state
        self._rows = rows = model.setting.design.rows
        self._likelihood = state.likelihood
        self._shift = rows.y[:, 0] - state.likelihood.y if hasattr(state.likelihood, "df") else 0.0
        self._history = History(state.recorded, thinning=False)
        self._first_free = state.likelihood.free.copy()
        self._estimates = []
        self.widths = model.slab.widths
        self.products = np.arange(len(self.widths)) >= model.columns.transform.singles

    @property
    def predictor(self):
        """The one that the chain goes by, measured from any first cut point."""
        if hasattr(self._likelihood, "cut_points"):
            return self._likelihood.eta - self._likelihood.cut_points(self._likelihood.free[None])[0, 0]
        return self._likelihood.eta + self._shift

    def restart(self, fresh):
        """Go to these parameters. A flat intercept is set to make `level` the first row's predictor."""
        state = self._state
        frame = state._judges[0].frame
        source = getattr(frame, "source", state.source)
        source.support.rate = fresh["rate"]
        source.place(np.arange(len(fresh["theta"])), fresh["theta"])
        named = self._model.terms[0]
        wanted = np.array([fresh.get("Intercept", 0.0), fresh["z"]])
        state.model.effects[:2] = np.linalg.solve(self._model.basis.transform, wanted - named._first[0])
        if "sd" in fresh:
            owner = getattr(state, "grouped", state.model)
            dense = len(owner.system.own) if owner is not state.model else 2
            owner.free[0] = np.log(fresh["sd"])
            owner.effects[dense:] = fresh["sd"] * fresh["normals"][: len(owner.effects) - dense]
        if "variance" in fresh:
            state.model.free[-1] = np.log(fresh["variance"])
            state.polygenic.kept = np.sqrt(fresh["variance"]) * fresh["polygenic normals"]
        if "shape" in fresh:
            self._likelihood.free[0] = np.log(fresh["shape"])
        if "gap 2" in fresh:
            self._likelihood.free[:] = np.log([fresh["gap 2"], fresh["gap 3"]])
        if "df" in fresh:
            self._likelihood.free[:] = np.log([fresh["sigma2"] * (1 + 1 / fresh["df"]) ** 2, fresh["df"]])
        for judge in state._judges:
            judge.frame.model.changed()
        state.follow()
        if "level" in fresh:
            state.model.effects[0] += (fresh["level"] - self.predictor[0]) / self._model.basis.columns[0, 0]
            state.follow()

    @property
    def reweighs(self):
        return not all(judge.rows.exact for judge in self._state._judges)

    def parameters(self):
        """The likelihood's own."""
        likelihood = self._likelihood
        if hasattr(likelihood, "df"):
            return {"sigma2": likelihood.sigma2(), "df": likelihood.df()}
        if hasattr(likelihood, "cut_points"):
            return dict(zip(("gap 2", "gap 3"), np.exp(likelihood.free), strict=True))
        return {"shape": np.exp(likelihood.free[0])} if len(likelihood.free) else {}

    def see(self, y, events=None):
        """Make these the data: responses, or times with their `events`."""
        likelihood = self._likelihood
        if events is not None:
            spells = Spells(np.full(len(y), -np.inf), y, np.zeros(len(y), int))
            times = np.unique(moments(spells.stratum, y)[events])
            likelihood.observe(risk_sets(times, spells, events, np.ones(len(y))))
        elif hasattr(likelihood, "successes"):
            likelihood.successes[:] = y
            likelihood.failures[:] = self._rows.trials - y
        elif hasattr(likelihood, "cut_points"):
            likelihood.observe(y.astype(np.int64) - 1)
        elif hasattr(likelihood, "distinct"):
            likelihood.observe(y, np.ones(len(y)))
        elif hasattr(likelihood, "counts"):
            likelihood.counts[:] = y
        else:
            likelihood.y[:] = y - self._shift
        likelihood.changed()
        learnt = self._tuning.approximation
        if hasattr(learnt, "condensation") and not learnt.surrogate.exact and not likelihood.drifts:
            self._chain.reset(replace(self._tuning, approximation=self._refitted(learnt)), thinning=False)

    def _refitted(self, learnt):
        """With the slopes that the data give its anchor. A surrogate for other data would propose little of use."""
        likelihood, surrogate = self._likelihood, learnt.surrogate
        slope, curvature = np.empty((2, len(surrogate.anchor)))
        present = likelihood.free.copy()
        likelihood.free[:] = self._first_free
        likelihood.total_derivatives(surrogate.anchor, slope, curvature)
        likelihood.free[:] = present
        surrogate = replace(surrogate, slope=slope * (surrogate.weights > 0))
        whole = learnt.condensation and learnt.condensation.whole
        return replace(
            learnt, surrogate=surrogate, condensation=whole and self._state._condensed(surrogate, None, whole)
        )

    def step(self):
        """Take one block."""
        sums = self._chain.tallies[0].sums
        before = sums[:, [ESTIMATE, PLAIN]].sum(axis=0)
        self._chain.advance(1)
        self._history.step(self._chain.rng)
        self._estimates.append(self._chain.tallies[0].sums[:, [ESTIMATE, PLAIN]].sum(axis=0) - before)

    def draws(self):
        """Of the blocks since the last call: the parameters, and the predictors that follow from them."""
        model, history = self._model, self._history
        history.collect()
        record = self._state.unpack(history.columns(history.count))
        finished = model.finish(record)
        terms = [finished.named, *finished.terms]
        theta = record["coefficients"].toarray()
        found = {"rate": record["rate"], "theta": theta}
        found |= finished.observation.nuisance() | finished.noise.law.nuisance()
        found |= dict(zip(terms[0].names, terms[0].coefficients[:, 0].T, strict=True))
        for term in terms[1:]:
            if hasattr(term, "residual"):
                found["variance"] = term.variance
                found["polygenic normals"] = term.effects / np.sqrt(term.variance)[:, None]
            elif hasattr(term, "wiggle"):
                found["sd"] = term.wiggle[:, 0]
            else:
                (found["sd"],) = term.nuisance().values()
                found["normals"] = term.by_level()[:, 0, :, 0] / found["sd"][:, None]
        predictors = sum(term.mean(self._rows, np.arange(len(theta)))[:, 0] for term in terms)
        found["predictor"] = predictors + self._rows.offset + theta @ model.columns.take(np.arange(theta.shape[1]))
        if (cuts := getattr(finished.observation, "cuts", None)) is not None:
            found["predictor"] -= cuts[:, :1]
            found["gap 2"], found["gap 3"] = np.diff(cuts).T
        found["estimated size"], found["plain size"] = np.transpose(self._estimates)
        self._history = History(self._state.recorded, thinning=False)
        self._estimates = []
        return found
