"""The limits on input. Each lies well above what real analyses bring."""

FORMULA_CHARACTERS = 100_000
FORMULA_NESTING = 20
FORMULA_TERMS = 2_000
"""After products and powers are multiplied out."""
EXPRESSION_CHARACTERS = 1_000
"""Of one function call."""
BASIS_SIZE = 200
"""The degree or degrees of freedom of a polynomial or spline."""
FACTOR_LEVELS = 2_000
"""Of a named factor or a text candidate. Grouping columns have no limit."""
PAIRED_COLUMNS = 3_000
"""Of `.`, counting levels, in `.^2`."""
UNIT_WIDTH = 2_000
"""The independent columns of a group, or of a product with a text column."""
NAMED_COLUMNS = 5_000
RESPONSES = 200
"""Or positions of a covariance in long form, or numbered classes."""
CLASSES = 20
"""Of an ordinal response, or one of text."""
EVENTS = 20_000_000
"""Of a `Surv` response, counting each row by its weight."""
CHAINS = 256
WORKERS = 1_024
"""Local processes."""
JOBS = 1_000_000
"""Of one scan."""
CANDIDATES = 20_000_000
SUMMARY_VARIANTS = 25_000
"""In one fit to summary statistics, which holds all their correlations."""
STUDIES = 30
"""In one fit to summary statistics."""
FILE_COLUMNS = 1_000_000
TITLE_LINES = 100
"""How far down a file its header is looked for."""
