"""Summaries, plots and the report."""
