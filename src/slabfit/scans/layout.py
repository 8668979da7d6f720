"""The names in a scan's folder."""

MANIFEST, REPORT = "scan.json", "report.html"
TABLES = ("jobs", "credible_sets", "pip")
FILES = (MANIFEST, REPORT, *(f"{name}.{ending}" for name in TABLES for ending in ("parquet", "tsv")))
JOBS, INPUTS = "jobs", "inputs"
"""Folders: of a file for each job, and of the arguments that were given in memory."""
