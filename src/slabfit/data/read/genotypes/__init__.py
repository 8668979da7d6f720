"""Genotype files: their variants, samples and calls."""
