"""A table and a formula to a regression: rows, responses, named columns and candidates."""
