"""The names in a scan's folder."""

MANIFEST, CALL, REPORT = "scan.json", "call.zip", "report.html"
TABLES = ("jobs", "credible_sets", "pip")
FILES = (MANIFEST, CALL, REPORT, *(f"{name}.{ending}" for name in TABLES for ending in ("parquet", "tsv")))
JOBS = "jobs"
"""The folder of a file for each job."""
