"""The effect of a named term with the candidates held fixed, even those that the posterior leaves out."""
