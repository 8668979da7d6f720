"""How the rows are related: the matrix K of `Kinship`, as loadings of independent polygenic effects."""
