"""The sampler's tuning constants. Each changes how fast a run is, and none changes the posterior.

A pair of values is for a model whose Gram matrix is rebuilt in every block, and for one whose matrix is fixed.
"""

# Stopping
FIRST_DRAWS, FIRST_BLOCKS = 160, 24
"""The least draws and blocks of a chain before the first test for stopping."""
KEPT = (1, 16)
"""Draws from a block."""
FAR = 4
"""A run that seems to need more than this many times its draws is worth a better tuning."""
BATCHES = 16
"""A chain keeps between this many batch sums and twice as many."""
MOST_DRAWS, LEAST_DRAWS, DRAW_BYTES = 4096, 1024, 2**28
"""A chain drops every second draw when it holds the first number, or the second if they take so much memory."""
LONG_RUN = 5.0
"""After so many seconds, a scan's job takes more threads, so that the other workers do not end by waiting for it."""
TURN = 0.02
"""The seconds for which a chain aims to stay in the compiled loop."""

# Warm-up
ROUND = (14, 2)
"""Blocks to a round."""
SHORT_ROUND, SLOW_ITERATION = 6, 50_000
"""Under a surrogate a round has so many blocks instead, if an iteration takes longer than the second."""
LEAST_ROUNDS, MOST_ROUNDS = 2, 30
SETTLING = 4
"""Updates of the other parameters that let them catch up with a chain's first coefficients."""
LEAST_EFFORT, EASY = 0.15, 15.0
"""The support gets the least effort while one block estimates every probability to so many times the precision."""
MOST_SEARCHES = 4
"""A pair that enters can uncover another, so the search for pairs is repeated while it finds new ones that do."""
SHORTLIST, LONGEST_LIST, SEARCH_ROUNDS = 128, 768, 12
"""The candidates that a round of the first search takes up, for one response and at most; and its rounds."""
FIRM = 12.0
"""A member whose squared coefficient exceeds this many sampling variances has its stand-ins looked for."""
RESEMBLES = 0.3
"""A group can be one only if a column of its own has a larger correlation with the member."""

# Working sets
WORKING_SET, PER_LOOSE = ((56, 56), (96, 192)), 24
"""The usual size of a working set: within this range, so many units for each member that comes and goes."""
EVERYTHING = (64, 256)
"""Up to this many units, the working set holds them all."""
ALWAYS, NEARLY_ALWAYS = 0.03, 0.7
"""A unit with a larger probability than the first, or a larger chance than the second, is in every working set."""
LEAST_FACTOR, MOST_BOOST = 6.0, 2.5
"""Any other has a chance of at least this many times its probability; a large support raises that up to so much."""
HELD = 0.1
"""A larger share of latent rows holds the support for a block, so working sets are smaller and blocks more frequent."""
EXPLORERS = (8, 16)
"""At least this many more units join a working set, chosen uniformly."""
NARROW, WIDE_FACTOR, LEAST_WIDE_CHANCE = 3, 4.0, 0.1
"""Even then, a unit wider than the first has a chance of about the second times its probability, at least the third."""
SURE, LEAST_MOVED, LEAST_ASIDE, ASIDE_WIDTH, FACTOR_PRODUCTS = 0.9, 0.15, 48, 8, 100
"""Units with a larger probability than the first are set aside the more often the surer they are, but not in the second
share of the iterations; and only if they have so many coefficients,
and one in so many of the working set's. That takes a weighing's time for so many products."""
SHELVED, SHELF_BYTES = 0.02, 2**27
"""Columns with a larger chance are copied, within this budget, unless the user's matrix is as quick to read."""
WHOLE_GRAM = 1024
"""Up to this many candidates, or four times as many if there are more rows than that, X'X is computed once."""

# The length of a block
OVERHEAD, CELLS, PRODUCTS = 8_000, 8, 700
"""Between updates of the other parameters, the support gets up to about as much time as they take. Counted in
weighings of one candidate, that is the first of these, plus one for so many cells read and products computed."""
MOST_ITERATIONS, UNITS_PER_ITERATION = 32, 10
"""The most in a block. A part soon settles and then waits on the others, so it takes one for so many units."""

# Large supports
ONE_BLOCK = 48
"""The largest expected size of support that moves as a whole. Larger ones move about half as many at a time."""
PART, PART_CELLS = (21, 48), 36_000
"""A part has a number of units in this range, with about so many cells, which stay in a core's cache."""
LIKELY, CLOSE, MOST_CORRELATIONS = 0.1, 0.6, 2**23
"""A column with a larger probability leads those whose correlation with it is larger, within so many correlations."""
MOST_COLLAPSED = 128
"""The most units in a move that sums out the errors' latent variables: its cost grows with their square."""

# Teams
JUMPS, LEAPS, JUMP_EVERY = 6, 4, 2
"""The down-up steps and the leaps that the teams take at a time, and the iterations between those times."""
MOST_INTEGRATED = 48
"""Such a step integrates out up to this many other members, at a cost that grows with their cube."""
TOGGLE_WORK = 400_000
"""Each team is offered about one toggle a block, unless their factorisations would take more products than this."""
NEW_TEAMS, MOST_TEAMS, VARIANTS = 8, 48, 4
"""The teams that one search keeps; the most in a plan; the most on the same columns."""
CROWD = 256
"""The most coefficients in a start from whole columns."""
LEANING = 2.5
"""A member whose variance the others inflate by this factor leans on them."""
LEAST_PRICE, SLACK = 2.5, 4.0
"""In log odds: the least that its coefficient costs a member of a pair, and how far below zero a kept pair may be."""
LARGE_UNIT = 64
"""A unit with more coefficients than this is factorised by LAPACK, apart from the others."""
UNIT_SEARCH, UNIT_OVERHEAD = 1e10, 1000
"""The multiplications that one search for pairs may spend on the correlations of groups with all other columns, and
those that the handling of each correlation is worth."""
LEAST_SEARCHED = 0.05
"""If that reaches a smaller share of the groups, it is spent only on those that nearly enter by themselves."""
MOST_VERIFIED, PAIRS_PER_COLUMN = 8192, 2
"""The pairs whose gain is computed exactly, from the most promising down; and the most kept with any one column."""

# Other moves
FLIPS = 3.0
"""At full effort, the attempts at a flip for each candidate of a working set, over the density's components."""
SWAPS, RELATED, RARE = 0.6, 0.4, 0.2
"""The share of flips that are swaps; the least correlation in a swap; one row's share that makes a column rare."""
TAIL_DF, TOGETHER = 6.0, 4
"""The elliptical slice sampler's reference law has so many degrees of freedom, and moves so many directions at once."""

ROTATED_BYTES, ROTATED_WORK = 2**29, 10**12
"""Under `Kinship`, candidates are rotated once and stored if that takes no more memory and multiplications."""
STRETCH = 0.6
"""Under `Kinship` with padding: the slice width for the log of the polygenic variance."""
POLYGENIC_RENEWALS, ROTATION_OVERHEAD = 2, 10_000
"""Under `Kinship` and a surrogate: a block's draws of the polygenic effects, and the time
of a prediction, beside its products."""

# Likelihoods that are not Gaussian
HARD_PRICE, ALL_HARD, HELD_PRICE, CHEAP_ROWS = 3.0, 0.8, 1.0, 0.3
"""The hard rows minimise the variance of the excess plus the first times their share. All of them count as the second
share, since exact latent variables then need no correction. The third is the price of the padding's resistance. The
last multiplies the price where latent variables are exact and the Gram matrix comes from the rows in any case."""
POOR_ACCEPTANCE, FAIR_ACCEPTANCE, GOOD_ACCEPTANCE = 0.4, 0.5, 0.75
"""Below the first, warm-up goes on with more hard rows. Above the second, padding would cost more than it gains.
Above the third, a surrogate is good enough to keep."""
FIRST_PADDING, PADDINGS, PADDING_GAIN, ACCEPTANCE = 2.0, (0.2, 1e5), 3.0, 0.65
"""The multiple of its curvature's spread that pads a row: at first, and its range; how fast warm-up changes it; and the
share of the proposals that it aims to accept."""
BOOST, BOOSTED = 10.0, 0.1
"""The padding is so many times as large in this share of the blocks."""
MOST_RENEWALS = 8
"""Where many effects need much padding, a block draws them and the latent rows up to so many times more."""
WITNESSED, WITNESS_CELLS = (4, 16), 2**17
"""A chain keeps a number of predictors in this range for the next surrogate, with about so many cells."""
CLIMB, UNSETTLED = 2.5, 6.0
"""In roots of the number of coefficients: the gain in log likelihood for which warm-up accepts any proposal, and how
far below the best a state may be to shape the surrogate."""
MOST_RELINEARISED, RELINEARISED, REWEIGHTED = 6, 0.25, 0.12
"""The first search is repeated, up to so often, while the rows' weights change by more than the second share. The whole
Gram matrix is computed again if they change by the third."""
LATENT_OVERHEAD, LATENT_ROW, EVALUATION, AXPY = 2000, 12, 0.35, 0.02
"""Times, in weighings of one candidate: of a block; of a latent row; of a row's likelihood; of adding one cell."""
SUPPORT_SHARE, MOST_PROPOSALS, LONGEST_PROPOSAL = 1.2, 16, 6
"""At full effort the iterations take so many times the rest of a block, in up to so many proposals of up to so many."""
LEAST_FLIP_SHARE, FLIP_SHARE, BURST, MOST_SWEEPS = 0.12, 2.5, 4, 3
"""Exact flips take the first share of a block's time, and the second more at full effort if all the rows are hard.
They come at least so many at a time, and in at most so many sweeps of the working set."""
UNLIKELY = 0.02
"""The plain estimate of a unit with a smaller probability comes from its flips alone."""
STRETCHED, STRETCH_ROWS = 0.3, 4.0
"""With a larger share of hard or certain rows, all coefficients are stretched, by about so much over the root of n."""
MOST_TRIALS = 8.0
"""Pólya-Gamma weights, whose cost grows with the trials, serve a binomial response with up to so many a row."""
RARE_SHARE, OFTEN_VISITED, HARD_CARRIERS, RARE_SWEEPS, FLIP_OVERHEAD = 0.05, 0.1, 0.1, 3, 80
"""A column is rare if at most the first share of the rows carry it. If its chance of a visit exceeds the second,
it has flips on those rows alone: in every block, if more than the third share of them are hard. They come so many at a
time, and each takes so long beside its rows."""
FEW_EVENTS = 25.0
"""A column of up to half of the rows is rare too, and a unit's level is thin, if they are expected to hold fewer."""
UNIT_SWEEPS, UNIT_EVALUATIONS, WIDEST_FLIPPED, THIN_SEARCH = 4, 25, 32, 2**24
"""A unit with a thin level is flipped whole so many times a visit, which takes as long as so many evaluations, if it
has up to so many columns. Such levels are looked for in the likeliest units, within so many cells."""
URGENT_FLIP_SHARE, CERTAIN = 1.0, 0.02
"""The flips of rare columns whose carriers are hard take up to the first share of a block's time, as do those of
doubtful units with a thin level. A row with a smaller share of the mean weight counts as hard for that."""
TEAM_SHARE = 0.15
"""The correction of each of the teams' moves takes at most this share of a block's time."""
