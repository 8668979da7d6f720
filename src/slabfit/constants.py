"""The sampler's tuning constants. Each changes how fast a run is, and none changes the posterior.

A pair of values is for a model whose Gram matrix is rebuilt in every block, and for one whose matrix is fixed.
"""

# Stopping
FIRST_CHECK = (160, 24)
"""Blocks before the first test for stopping."""
KEPT = (1, 16)
"""Draws from a block."""
FAR = 4
"""A run that seems to need more than this many times its draws is worth a better tuning."""
BATCHES = 16
"""A chain keeps between this many batch sums and twice as many."""
MOST_DRAWS, LEAST_DRAWS, DRAW_BYTES = 4096, 1024, 2**28
"""A chain drops every second draw when it holds the first number, or the second if they take so much memory."""
TURN = 0.02
"""The seconds for which a chain aims to stay in the compiled loop."""

# Warm-up
ROUND = (14, 2)
"""Blocks to a round."""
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

# Working sets
WORKING_SET, PER_LOOSE = ((56, 56), (96, 192)), 24
"""The usual size of a working set: within this range, so many units for each member that comes and goes."""
EVERYTHING = (64, 256)
"""Up to this many units, the working set holds them all."""
ALWAYS, NEARLY_ALWAYS = 0.03, 0.7
"""A unit with a larger probability than the first, or a larger chance than the second, is in every working set."""
LEAST_FACTOR, MOST_BOOST = 6.0, 2.5
"""Any other has a chance of at least this many times its probability; a large support raises that up to so much."""
EXPLORERS = (8, 16)
"""At least this many more units join a working set, chosen uniformly."""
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
UNIT_SEARCH = 1e10
"""The multiplications that one search for pairs may spend on the correlations of groups with all other columns."""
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
FURTHER_PADDINGS = 2
"""Under `Kinship` in a family, h2 mixes slowest, so a block moves all but the candidates so many times more."""
STRETCH = 0.6
"""Under `Kinship` with padding: the slice width for the log of the polygenic variance."""
TURNS, LEAST_ROTATED_PADDING = 2, 2.5
"""Under `Kinship` in a family with a correction: the elliptical slice steps of the polygenic effects in a block, and
the least multiple of the curvature's spread that pads a row. With less, those steps are short."""

# Families that are not Gaussian

FLIP_ROWS, MOST_SWEEPS = 600, 3
"""At full effort, flips on a family's likelihood read about so many rows of each unit: in at least one sweep of the
working set, and at most so many."""
TALL, LEAST_FLIPPED = 5000, 0.15
"""With more rows than the first, fewer blocks have those flips, down to this share."""
COOLING, MOST_DISPERSION = 0.9, 2.0
"""Warm-up tempers counts that vary more than the second times too much, within a limit that falls by the first."""
MOST_RENEWALS = 8
"""Where many effects need much padding, a block draws them and the latent rows up to so many times."""
MOST_CORRECTED, ACCEPTANCE = 12, 0.55
"""The most corrected iterations with one Gram matrix, and the share of them that warm-up aims to accept."""
CURVATURES = 60
"""Warm-up averages each row's curvature over at least so many draws."""
BOOST, BOOSTED = 10.0, 0.1
"""The padding of the rows is so many times as large in this share of their draws."""
LEAST_SURROGATE, SURROGATE = 0.1, 0.8
"""The surrogate takes at most the second share of those draws. In warm-up, it is tried in at least the first."""
UNLIKELY, FLIP_SHARE = 0.02, 0.3
"""A unit less likely than the first, if every block has flips, is estimated by them alone. In any other's estimate
they have the second share."""
MOST_TRIALS, LEAST_EVENTS = 8.0, (0.12, 0.02)
"""Pólya-Gamma weights serve a binomial response with up to so many trials a row, whose rarer class has this share:
the second with random effects, for which a corrected step would be short."""
