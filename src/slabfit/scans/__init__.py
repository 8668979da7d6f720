"""Many fits in one call: a job for each trait or locus, run in parallel and kept on disk."""
