"""The names in a scan's folder, and the one word that `annotations` knows."""

MANIFEST, CALL, REPORT, SCORE = "scan.json", "call.zip", "report.html", "score.tsv"
TABLES = ("jobs", "credible_sets", "pip", "enrichment")
FILES = (MANIFEST, CALL, REPORT, SCORE, *(f"{name}.{ending}" for name in TABLES for ending in ("parquet", "tsv")))
JOBS, FIRST_PASS = "jobs", "first_pass"
"""The folders of a file for each job. The second is for the fits from which annotations are learned."""
DISTANCE = "distance"
